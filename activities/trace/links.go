package trace

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// A value that an agent copied by hand has no reference to follow. Each output
// is therefore indexed under labels, and an argument is looked up under the
// labels that an output would have if it were its source.

const (
	// maxLabels bounds what one step adds to the index. An output with more is
	// noted as wide, and the latest maxWide of those are searched instead.
	maxLabels = 256
	maxWide   = 32
	wideLabel = "wide"
)

// generalNames say nothing about what a value is.
var generalNames = []string{
	"", "value", "values", "val", "data", "result", "results", "output", "input", "item", "items",
	"text", "content", "contents", "body", "payload", "message", "response", "field", "fields",
}

// words splits a name in snake_case, kebab-case or camelCase, in lower case.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && !unicode.IsUpper(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return r == ' ' || r == '_' || r == '-' })
}

func fold(name string) string { return strings.Join(words(name), "") }

// linkable excludes booleans, null and the empty string, which are equal by chance.
func linkable(value *jsonval.Value) bool {
	return value.IsNumber() || value.IsString() && value.Text() != ""
}

// distinctive text is unlikely to be equal by chance: an id, a code, an address.
func distinctive(text string) bool {
	return utf8.RuneCountInString(text) >= 5 &&
		!strings.ContainsFunc(text, unicode.IsSpace) &&
		strings.ContainsFunc(text, unicode.IsLetter) &&
		strings.ContainsFunc(text, func(r rune) bool { return unicode.IsDigit(r) || r == '@' })
}

// idsIn visits the distinctive words of a text, such as a file or a URL.
func idsIn(text string) iter.Seq[string] {
	endsWord := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',;:=!?()[]{}<>/\&#|*`+"`", r) }
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(text, endsWord) {
			if word = strings.TrimRight(word, "."); distinctive(word) && !yield(word) {
				return
			}
		}
	}
}

// sourceLabel is the label of an output's value, or "" if nothing can link to it.
func sourceLabel(name, text string) string {
	if distinctive(text) {
		return "=" + text
	}
	if name = fold(name); !slices.Contains(generalNames, name) {
		return name + "=" + text
	}
	return ""
}

// copyLabels are the labels of the outputs that an argument could be a copy of:
// customer_id may be an earlier customer_id or id.
func copyLabels(name, text string) []string {
	if distinctive(text) {
		return []string{"=" + text}
	}
	const maxWords = 8
	parts := words(name)
	var labels []string
	for i := max(len(parts)-maxWords, 0); i < len(parts); i++ {
		if label := sourceLabel(strings.Join(parts[i:], "_"), text); label != "" {
			labels = append(labels, label)
		}
	}
	return labels
}

// labelled visits the values of a step's output that a copy can link to, with
// their labels. A file that was read also offers each id in its text.
func labelled(entry *record.Entry) iter.Seq2[string, jsonval.Node] {
	return func(yield func(string, jsonval.Node) bool) {
		for node := range jsonval.Parse(entry.Output).Walk() {
			if !linkable(node.Value) {
				continue
			}
			if label := sourceLabel(node.Name, node.Text()); label != "" && !yield(label, node) {
				return
			}
			if entry.Call.GetTool() != "fs.read" || node.Name != "contents" {
				continue
			}
			for id := range idsIn(node.Text()) {
				if !yield(sourceLabel("", id), node) {
					return
				}
			}
		}
	}
}

// Index notes a standing step's output, so that a copy of it can be traced.
func Index(tx *store.Tx, entry *record.Entry) {
	count := 0
	for label := range labelled(entry) {
		if count++; count > maxLabels {
			note(tx, wideLabel, entry)
			return
		}
		note(tx, label, entry)
	}
}

// copiedFrom finds the latest output before `step` that a text, under a name, is a copy of.
func copiedFrom(tx *store.Tx, step uint32, name, text string) (source place, found bool) {
	labels := copyLabels(name, text)
	if len(labels) == 0 {
		return place{}, false
	}
	var latest uint32
	for _, label := range labels {
		latest = max(latest, noted(tx, label, step))
	}
	search := func(step uint32) (place, bool) {
		for label, node := range labelled(tx.At(step)) {
			if slices.Contains(labels, label) {
				return placeOf(step, node), true
			}
		}
		return place{}, false
	}
	wide := step
	for range maxWide {
		if wide = noted(tx, wideLabel, wide); wide <= latest {
			break
		}
		if source, found = search(wide); found {
			return source, true
		}
	}
	return search(latest)
}

// NoteFile records that a standing step wrote a file.
func NoteFile(tx *store.Tx, entry *record.Entry, path string) { note(tx, "file "+path, entry) }

// FileWriter is the latest step before `step` that wrote a file, or 0.
func FileWriter(tx *store.Tx, step uint32, path string) uint32 { return noted(tx, "file "+path, step) }

// mentions reports whether text has word in it, and not as part of a longer word or number.
func mentions(text, word string) bool {
	inWord := func(r rune) bool { return r < unicode.MaxLatin1 && (unicode.IsLetter(r) || unicode.IsDigit(r)) }
	for offset := 0; word != ""; {
		at := strings.Index(text[offset:], word)
		if at < 0 {
			break
		}
		at += offset
		before, _ := utf8.DecodeLastRuneInString(text[:at])
		after, _ := utf8.DecodeRuneInString(text[at+len(word):])
		if !inWord(before) && !inWord(after) {
			return true
		}
		offset = at + len(word)
	}
	return false
}
