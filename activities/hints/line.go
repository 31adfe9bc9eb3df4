package hints

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/gertd/go-pluralize"
)

const (
	prefix   = "Hint: "
	ellipsis = "…"

	maxRunes      = 240
	maxFieldBytes = 256
	// maxAdviceRunes is how much of a sentence's end survives shortening.
	maxAdviceRunes = 130
)

// New makes a hint from a sentence, for a failure whose cause is known.
//
// The text is one line without control characters or secrets. One that is too
// long loses its middle, so put the advice last. Key and value are cut at 256
// bytes, and a value that is a secret, or belongs to a key such as "password",
// is left out.
func New(category Category, key, value, sentence string) Hint {
	if value != "" && secrecyOf(key) != public {
		sentence, value = hideWord(sentence, value), ""
	}
	value = maskMarked(printable(value))
	if strings.Contains(value, masked) {
		value = ""
	}
	sentence = strings.TrimPrefix(maskMarked(oneLine(sentence)), prefix)
	if sentence == "" {
		sentence = "The step failed without saying why. " + advice[Unknown].todo
	}
	return Hint{
		Text:     prefix + shorten(sentence, maxRunes-len(prefix)),
		Category: category,
		Key:      clipBytes(maskMarked(oneLine(key)), maxFieldBytes),
		Value:    clipBytes(value, maxFieldBytes),
	}
}

// ForeignKey is the hint for a field whose value names no row of table.
func ForeignKey(field, table, value string) Hint {
	target := "record"
	table = clipRunes(maskMarked(oneLine(table)), 64)
	if table != "" {
		target = english().Singular(table)
	}
	return New(ForeignKeyViolation, field, value,
		"Foreign key constraint failed for '"+field+"'. Ensure target "+target+" exists before step execution.")
}

var english = sync.OnceValue(func() *pluralize.Client {
	client := pluralize.NewClient()
	// Names of tables that the library's rules get wrong.
	client.AddSingularRule(`(?i)(sku|cpu|gpu|cache)s$`, "$1")
	client.AddSingularRule(`(?i)(data|media)$`, "$1")
	return client
})

// printable makes white space plain and drops what a terminal or a reader
// could be misled by: control and direction characters, and invalid UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r), r == '\uFEFF':
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string {
	return strings.Join(strings.Fields(printable(text)), " ")
}

// shorten cuts text to limit characters, keeping its last sentences whole.
func shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	runes := []rune(text)
	tail := string(runes[len(runes)-maxAdviceRunes:])
	if _, sentences, ok := strings.Cut(tail, ". "); ok {
		tail = sentences
	} else if _, words, ok := strings.Cut(tail, " "); ok {
		tail = words
	}
	return clipRunes(text, limit-utf8.RuneCountInString(tail)-1) + " " + tail
}

func clipRunes(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return strings.TrimRight(string([]rune(clipBytes(text, limit*utf8.UTFMax))[:limit-1]), " ") + ellipsis
}

func clipBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "")
}
