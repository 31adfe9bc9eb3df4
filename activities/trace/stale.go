package trace

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

const (
	// maxStale bounds the values kept. Past it, every kept call is in doubt.
	maxStale = 10_000
	// keptBytes bounds each of them.
	keptBytes = 256
)

// Stale is the values that a repair and its replay have changed. A kept call
// that has one typed into its arguments must not run as it is.
type Stale struct {
	// Record is for the store, and Grown says that it has changed.
	Record *record.Changed
	Grown  bool
	known  map[[2]string]*record.Changed_Value
}

// NewStale goes on from a stored record.
func NewStale(stored *record.Changed) *Stale {
	s := &Stale{Record: stored, known: map[[2]string]*record.Changed_Value{}}
	for _, old := range stored.Values {
		s.known[[2]string{old.Name, old.Text}] = old
	}
	return s
}

// Compare notes what differs between an earlier run of a step and this one.
func (s *Stale) Compare(old, current *record.Entry) {
	s.compare(current.Step, jsonval.Parse(old.Output), jsonval.Parse(current.Output))
	if old.Failure == nil || !old.BadCall {
		s.compare(current.Step, jsonval.Parse(Sent(old.Call)), jsonval.Parse(Sent(current.Call)))
	}
}

func (s *Stale) compare(step uint32, old, current *jsonval.Value) {
	if old.Raw() == current.Raw() {
		return
	}
	unchanged, first := map[string]bool{}, len(s.Record.Values)
	for node := range old.Walk() {
		text, now := node.Text(), current.Get(node.Path...)
		if !linkable(node.Value) {
			continue
		}
		if text == now.Text() {
			unchanged[text] = true
			continue
		}
		s.add(&record.Changed_Value{Name: node.Name, Text: text, Step: step, Replaced: now != nil, Successor: successor(node, now)})
		// An id can also be read out of a longer text, such as a file or a URL.
		kept := map[string]bool{text: true}
		for id := range idsIn(now.Text()) {
			kept[id] = true
		}
		for id := range idsIn(text) {
			if !kept[id] {
				s.add(&record.Changed_Value{Text: id, Step: step})
			}
		}
	}
	// A copy of a value that also still stands may be a copy of that one.
	for _, added := range s.Record.Values[min(first, len(s.Record.Values)):] {
		if unchanged[added.Text] {
			added.Successor = ""
		}
	}
}

// abridge keeps the end of a long text, which is enough to find it again.
func abridge(text string) string {
	return strings.ToValidUTF8(text[max(len(text)-keptBytes, 0):], "")
}

func (s *Stale) add(old *record.Changed_Value) {
	old.Name, old.Text = abridge(old.Name), abridge(old.Text)
	id := [2]string{old.Name, old.Text}
	if known := s.known[id]; known != nil && old.Successor != "" && known.Successor != "" && known.Successor != old.Successor {
		known.Successor, s.Grown = "", true
	}
	if s.known[id] != nil || s.Record.Overflow {
		return
	}
	s.known[id], s.Grown = old, true
	s.Record.Values = append(s.Record.Values, old)
	if len(s.Record.Values) > maxStale {
		s.Record.Values, s.Record.Overflow = nil, true
	}
}

// Check says why a kept call must go back to the agent, or returns "".
func (s *Stale) Check(call *record.Call) string {
	if s.Record.Overflow {
		return "too many values have changed to check its arguments"
	}
	if len(s.Record.Values) == 0 {
		return ""
	}
	// names has, for each value that was typed, the names that it was typed under.
	names := map[string][]string{}
	var typed strings.Builder
	for node := range jsonval.Parse(Sent(call)).Walk() {
		if distinctive(node.Field()) {
			typed.WriteString(node.Name + "\n")
		}
		if !linkable(node.Value) {
			continue
		}
		for _, part := range template.Parse(node.Text(), root) {
			names[abridge(part.Text)] = append(names[abridge(part.Text)], node.Name)
			typed.WriteString(part.Text + "\n")
		}
	}
	text := strings.ToLower(typed.String())
	for _, old := range s.Record.Values {
		links := func(name string) bool { return isCopy(name, old) }
		if slices.ContainsFunc(names[old.Text], links) || appears(old, text) {
			return fmt.Sprintf("its arguments have %.80q typed in, which step %d has changed", hints.Mask(old.Text), old.Step)
		}
	}
	return ""
}

// isCopy reports that tracing would take an old value, typed under a name, for a copy.
func isCopy(name string, old *record.Changed_Value) bool {
	return slices.Contains(copyLabels(name, old.Text), sourceLabel(old.Name, old.Text))
}

// appears reports that an old value may be meant somewhere in a text, which is in lower case.
func appears(old *record.Changed_Value, text string) bool {
	value := strings.ToLower(old.Text)
	if distinctive(value) || len(old.Text) > keptBytes-utf8.UTFMax {
		return strings.Contains(text, value) || strings.Contains(text, strings.ToLower(url.QueryEscape(old.Text)))
	}
	// A short or plain word is taken as meant only if it was corrected, or could be a number or an id.
	telling := len(value) >= 3 && (old.Replaced || strings.ContainsFunc(value, unicode.IsDigit))
	amount := len(value) == 2 && old.Replaced && strings.Trim(value, "0123456789") == ""
	return (telling || amount) && mentions(text, value)
}
