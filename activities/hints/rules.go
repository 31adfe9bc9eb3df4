package hints

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// Rule is a user's own way to explain an error.
type Rule struct {
	// Pattern is a regular expression, matched against the error with its
	// secrets masked. Groups named key and value give the hint's key and value.
	Pattern  string
	Category Category
	// Hint is the sentence to show, in which ${name} is the text of the group
	// of that name. If empty, the category's own wording is used.
	Hint string
}

// Explainer turns errors into hints. A nil *Explainer has no rules of a
// user's. It is safe for concurrent use.
type Explainer struct {
	rules []compiledRule
}

type compiledRule struct {
	Rule
	pattern *regexp.Regexp
}

// NewExplainer returns an Explainer that tries rules, in order, before the built-in ones.
func NewExplainer(rules ...Rule) (*Explainer, error) {
	explainer := &Explainer{}
	for _, rule := range rules {
		compiled, err := rule.compile()
		if err != nil {
			return nil, fmt.Errorf("hint rule `%s`: %w", rule.Pattern, err)
		}
		explainer.rules = append(explainer.rules, compiled)
	}
	return explainer, nil
}

func (r Rule) compile() (compiledRule, error) {
	if strings.TrimSpace(r.Pattern) == "" {
		return compiledRule{}, errors.New("pattern is missing")
	}
	pattern, err := regexp.Compile(r.Pattern)
	if err != nil {
		return compiledRule{}, fmt.Errorf("pattern: %w", err)
	}
	written := r.Category
	r.Category = Category(strings.ToLower(strings.TrimSpace(string(written))))
	if !slices.Contains(Categories(), r.Category) {
		return compiledRule{}, fmt.Errorf("category %q is not one of %v", written, Categories())
	}
	for _, use := range placeholder().FindAllStringSubmatch(r.Hint, -1) {
		if name := use[1] + use[2]; pattern.SubexpIndex(name) < 0 {
			return compiledRule{}, fmt.Errorf("hint uses %s, but the pattern has no group (?P<%s>...)", use[0], name)
		}
	}
	return compiledRule{Rule: r, pattern: pattern}, nil
}

// placeholder leaves other dollar signs alone, so that a hint can say "$500".
var placeholder = lazy.Regexp(`\$\{(\w+)\}|\$(key|value)\b`)

func (r compiledRule) explain(text string) (Hint, bool) {
	found := matches(r.pattern, text, 1)
	if found == nil {
		return Hint{}, false
	}
	groups := found[0]
	if strings.TrimSpace(r.Hint) == "" {
		return finding{category: r.Category, key: groups["key"], value: groups["value"], detail: groups[""]}.hint(), true
	}
	sentence := placeholder().ReplaceAllStringFunc(r.Hint, func(use string) string {
		return groups[strings.Trim(use, "${}")]
	})
	return New(r.Category, groups["key"], groups["value"], sentence), true
}
