// Package yamltree reads the YAML and JSON files that people write, and names
// the line and the cause of each mistake in them.
package yamltree

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/spelling"
)

// Reader takes values out of a YAML tree and collects what is wrong with them.
// Its methods take nil for an absent value, and return a zero value after a mistake.
type Reader struct {
	Path string
	// OddNumbersAsText makes text of what YAML takes for a number and JSON does
	// not, such as 0755 or 1_000. Otherwise that is a mistake.
	OddNumbersAsText bool
	// MaxAliasBytes is how much the file's aliases may repeat, if not 8 MiB.
	MaxAliasBytes int

	mistakes []mistake
	seen     map[mistake]bool
}

type mistake struct {
	line  int
	cause string
}

// Fail notes a mistake on the line of at.
func (r *Reader) Fail(at *yaml.Node, format string, args ...any) {
	if m := (mistake{at.Line, fmt.Sprintf(format, args...)}); !r.seen[m] {
		if r.seen == nil {
			r.seen = map[mistake]bool{}
		}
		r.mistakes, r.seen[m] = append(r.mistakes, m), true
	}
}

// Mistakes counts the mistakes so far.
func (r *Reader) Mistakes() int { return len(r.mistakes) }

// Err lists the first mistakes, in the order of the file.
func (r *Reader) Err() error {
	const shown = 20
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
	var errs []error
	for _, m := range r.mistakes[:min(len(r.mistakes), shown)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", r.Path, m.line, m.cause))
	}
	if more := len(r.mistakes) - shown; more > 0 {
		errs = append(errs, fmt.Errorf("%s: and %d more", r.Path, more))
	}
	return errors.Join(errs...)
}

// plain follows an alias, and makes nil of null.
func plain(n *yaml.Node) *yaml.Node {
	if n != nil && n.Alias != nil {
		n = n.Alias
	}
	if n == nil || n.ShortTag() == "!!null" {
		return nil
	}
	return n
}

// Pair is an entry of a mapping.
type Pair struct{ Key, Value *yaml.Node }

// Pairs lists a mapping, with what its "<<" keys merge in.
func (r *Reader) Pairs(n *yaml.Node, what string) []Pair {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		r.Fail(n, "%s must be a mapping of names to values", what)
		return nil
	}
	var own, merged []Pair
	lines := map[string]int{}
	for p := range slices.Chunk(n.Content, 2) {
		key, value := p[0], plain(p[1])
		switch line, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.Fail(key, "a key in %s must be plain text", what)
		case key.ShortTag() == "!!merge":
			for _, source := range r.OneOrMore(value) {
				merged = append(merged, r.Pairs(source, `what "<<" merges`)...)
			}
		case n.Style&yaml.FlowStyle != 0 && value == nil && p[1].Value == "":
			// YAML would read {text: Hello, world} as the text "Hello" and a key "world".
			r.Fail(key, `%q has no value; inside {…}, put quotes around text with a comma, and a space after ":"`, key.Value)
		case repeated:
			r.Fail(key, "%q is already given on line %d", key.Value, line)
		default:
			own, lines[key.Value] = append(own, Pair{key, value}), key.Line
		}
	}
	for _, p := range merged {
		if _, given := lines[p.Key.Value]; !given {
			own, lines[p.Key.Value] = append(own, p), p.Key.Line
		}
	}
	return own
}

// Fields is a mapping whose keys are all known.
type Fields map[string]*yaml.Node

// Fields reads a mapping that may have only the known keys.
func (r *Reader) Fields(n *yaml.Node, what string, known ...string) Fields {
	found := Fields{}
	for _, p := range r.Pairs(n, what) {
		if !slices.Contains(known, p.Key.Value) {
			r.Fail(p.Key, "unknown key %q in %s; %s", p.Key.Value, what, spelling.Suggest(p.Key.Value, known))
		}
		found[p.Key.Value] = p.Value
	}
	return found
}

// Require reports the keys that f, which stands at n, lacks.
func (r *Reader) Require(n *yaml.Node, what string, f Fields, keys ...string) {
	for _, key := range keys {
		if n.Kind == yaml.MappingNode && (f[key] == nil || (f[key].Kind == yaml.ScalarNode && f[key].Value == "")) {
			r.Fail(n, "%s needs %q", what, key)
		}
	}
}

// List reads a sequence.
func (r *Reader) List(n *yaml.Node, what string) (items []*yaml.Node) {
	if n != nil && n.Kind != yaml.SequenceNode {
		r.Fail(n, `%s must be a list, with "- " before each item`, what)
		return nil
	}
	return r.OneOrMore(n)
}

// OneOrMore reads a sequence, or one value as a sequence of one.
func (r *Reader) OneOrMore(n *yaml.Node) (items []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		if plain(item) == nil {
			r.Fail(item, "this item is empty")
			continue
		}
		items = append(items, plain(item))
	}
	return items
}

// Text reads a scalar as it was typed.
func (r *Reader) Text(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		r.Fail(n, "%s must be text", what)
	}
	return n.Value
}

// Choice reads one of a few words, in any letter case.
func (r *Reader) Choice(n *yaml.Node, what string, known ...string) string {
	if n == nil {
		return ""
	}
	word := r.Text(n, what)
	if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, word) }); i >= 0 {
		return known[i]
	}
	r.Fail(n, "%s cannot be %q; %s", what, word, spelling.Suggest(word, known))
	return ""
}

// Flag reads true or false, in any of their usual spellings.
func (r *Reader) Flag(n *yaml.Node, what string) bool {
	if n == nil {
		return false
	}
	word := strings.ToLower(n.Value)
	on := slices.Contains([]string{"true", "yes", "on"}, word)
	if !on && !slices.Contains([]string{"false", "no", "off"}, word) {
		r.Fail(n, "%s must be true or false", what)
	}
	return on
}

// Number reads a whole number in a range.
func (r *Reader) Number(n *yaml.Node, what string, least, most int) int {
	if n == nil {
		return 0
	}
	value, err := strconv.Atoi(n.Value)
	if err != nil || value < least || value > most {
		r.Fail(n, "%s must be a whole number from %d to %d", what, least, most)
	}
	return value
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// JSON writes a tree as JSON, with its numbers as they were typed.
// It shows each string to visit, which is told the name of its field.
func (r *Reader) JSON(n *yaml.Node, visit func(value *yaml.Node, field string)) json.RawMessage {
	if n == nil {
		return nil
	}
	text := r.appendJSON(nil, n, "", visit)
	if len(text) > maxJSONBytes {
		r.Fail(n, "this value is over %d MiB as JSON", maxJSONBytes>>20)
		return json.RawMessage("{}")
	}
	return text
}

// maxJSONBytes is the most that a request or a tool's arguments may have.
const maxJSONBytes = 8 << 20

// appendJSON stops once out is over maxJSONBytes.
func (r *Reader) appendJSON(out []byte, n *yaml.Node, field string, visit func(*yaml.Node, string)) []byte {
	switch {
	case len(out) > maxJSONBytes:
		return out
	case n == nil:
		return append(out, "null"...)
	case n.Kind == yaml.MappingNode:
		out = append(out, '{')
		for i, p := range r.Pairs(n, "an object") {
			if len(out) > maxJSONBytes {
				break
			} else if i > 0 {
				out = append(out, ',')
			}
			out = r.appendJSON(append(jsonval.AppendQuote(out, p.Key.Value), ':'), p.Value, p.Key.Value, visit)
		}
		return append(out, '}')
	case n.Kind == yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			if i > 0 {
				out = append(out, ',')
			}
			out = r.appendJSON(out, plain(item), field, visit)
		}
		return append(out, ']')
	case n.Style == 0 && jsonNumber.MatchString(n.Value):
		return append(out, n.Value...)
	case n.ShortTag() == "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(n.Value, "true"))
	case !r.OddNumbersAsText && (n.ShortTag() == "!!int" || n.ShortTag() == "!!float"):
		r.Fail(n, "%s could be text or a number; put it in quotes, or write it as a plain decimal number", n.Value)
	case visit != nil:
		visit(n, field)
	}
	return jsonval.AppendQuote(out, n.Value)
}
