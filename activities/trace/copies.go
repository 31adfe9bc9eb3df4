package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// successor is the JSON of the value that has taken an old one's place, or "" if that is in doubt.
func successor(old jsonval.Node, now *jsonval.Value) string {
	// The first hit of a new search is not the hit that the agent chose from the old one.
	inList := slices.ContainsFunc(old.Path, func(name string) bool { return strings.Trim(name, "0123456789") == "" })
	// Another call's quantity of 1 or colour of red is seldom a copy of this one's.
	name := words(old.Name)
	isID := distinctive(old.Text()) || len(name) > 0 && name[len(name)-1] == "id"
	if inList || !isID || !linkable(now) || max(len(old.Raw()), len(now.Raw())) > keptBytes ||
		template.MayHoldReference(old.Raw()) || template.MayHoldReference(now.Raw()) {
		return ""
	}
	return now.Raw()
}

// UpdateCopies returns a kept call's arguments with each old value's successor
// where tracing would take it for a copy, and says what it changed. Check finds the rest.
func (s *Stale) UpdateCopies(call *record.Call) (arguments string, changes []string) {
	byText := map[string][]*record.Changed_Value{}
	for _, old := range s.Record.Values {
		if old.Successor != "" {
			byText[old.Text] = append(byText[old.Text], old)
		}
	}
	// update returns nil unless text is a copy of values that have one successor.
	update := func(name, text string, inText bool) (now *jsonval.Value) {
		for _, old := range byText[text] {
			if !isCopy(name, old) {
				continue
			}
			if now != nil && now.Raw() != old.Successor {
				return nil
			}
			now = jsonval.Parse(old.Successor)
		}
		// The text may be SQL or a URL, whose meaning a quote or a slash would change.
		if now != nil && inText && strings.ContainsFunc(now.Text(), endsWord) {
			return nil
		}
		if now != nil {
			changes = append(changes, fmt.Sprintf("%.80q in place of %.80q", hints.Mask(now.Text()), hints.Mask(text)))
		}
		return now
	}
	arguments = jsonval.Parse(call.Arguments).Rewrite(func(name string, leaf *jsonval.Value) string {
		if !linkable(leaf) {
			return leaf.Raw()
		}
		now := update(name, leaf.Text(), false)
		switch {
		case now != nil && leaf.IsString():
			return jsonval.Quote(now.Text())
		case now != nil:
			return now.Raw()
		case !leaf.IsString():
			return leaf.Raw()
		}
		return jsonval.Quote(updateWords(leaf.Text(), update))
	})
	if len(changes) == 0 {
		return call.Arguments, nil
	}
	slices.Sort(changes)
	return arguments, slices.Compact(changes)
}

// updateWords updates the ids within a longer text.
func updateWords(text string, update func(name, text string, inText bool) *jsonval.Value) string {
	var out strings.Builder
	for text != "" {
		rest := strings.TrimLeftFunc(text, endsWord)
		out.WriteString(text[:len(text)-len(rest)])
		text = strings.TrimLeftFunc(rest, func(r rune) bool { return !endsWord(r) })
		word := rest[:len(rest)-len(text)]
		id := strings.TrimRight(word, ".")
		if now := update("", id, true); now != nil {
			word = now.Text() + word[len(id):]
		}
		out.WriteString(word)
	}
	return out.String()
}
