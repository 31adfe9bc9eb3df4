package trace

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// A value that an agent copied by hand has no reference to follow. Each output
// is therefore indexed under labels, and an argument is looked up under the
// labels that an output would have if it were its source.

// general reports whether a folded name says nothing about what a value is.
func general(name string) bool {
	switch name {
	case "", "value", "values", "val", "data", "result", "results", "output", "input", "item", "items",
		"text", "content", "contents", "body", "payload", "message", "response", "field", "fields":
		return true
	}
	return false
}

// words splits a name in snake_case, kebab-case or camelCase, in lower case.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range abridge(name) {
		if unicode.IsUpper(r) && !unicode.IsUpper(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), partsWords)
}

func partsWords(r rune) bool { return r == ' ' || r == '_' || r == '-' }

// fold is a name's words with nothing between them. Like words, it takes
// only the end of a long name, which each item of a list would pay for again.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if partsWords(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, abridge(name))
}

// linkable excludes booleans, null and the empty string, which are equal by chance.
func linkable(value *jsonval.Value) bool {
	return value.IsNumber() || value.IsString() && value.Text() != ""
}

// distinctive text is unlikely to be equal by chance: an id, a code, an address.
func distinctive(text string) bool {
	runes, letter, digit := 0, false, false
	for _, r := range text {
		runes++
		switch {
		case unicode.IsLetter(r):
			letter = true
		case unicode.IsDigit(r) || r == '@':
			digit = true
		case unicode.IsSpace(r):
			return false
		}
	}
	return runes >= 5 && letter && digit
}

func endsWord(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(`"',;:=!?()[]{}<>/\&#|*`+"`", r)
}

// idsIn visits the distinctive words of a text, such as a file or a URL.
func idsIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsFuncSeq(text, endsWord) {
			word = strings.TrimRight(word, ".")
			if distinctive(word) && !yield(word) {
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
	name = fold(name)
	if !general(name) {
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

// labelled visits the values of a step's output with their labels, which are ""
// where no copy can link. A file that was read also offers each id in its text.
func labelled(entry *record.Entry) iter.Seq2[string, jsonval.Node] {
	return func(yield func(string, jsonval.Node) bool) {
		for node := range jsonval.Parse(entry.Output).Walk() {
			label := ""
			if linkable(node.Value) {
				label = sourceLabel(node.Name, node.Text())
			}
			if !yield(label, node) {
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
