// Package terminal makes other people's text safe to print.
package terminal

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Line is text on one line, with nothing that a terminal would act on or hide.
// Its escapes are JSON's, so a line of JSON keeps its meaning.
func Line(text string) string {
	var line strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			line.WriteString(`\n`)
		case r == '\t':
			line.WriteString(`\t`)
		case hidden(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&line, `\u%04x`, unit)
			}
		default:
			line.WriteRune(r)
		}
	}
	return line.String()
}

func hidden(r rune) bool {
	// Persian and emoji are spelt with the two joiners.
	return (r < ' ' || r > '~') && r != '\u200c' && r != '\u200d' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Lines is like [Line], for text whose line breaks are ours.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// Clip cuts text after so many characters, and marks the cut.
func Clip(text string, most int) string {
	for at := range text {
		most--
		if most < 0 {
			return text[:at] + "…"
		}
	}
	return text
}

var plainWord = regexp.MustCompile(`^\w[\w.:/@-]*$`)

// Argument is word if it can be pasted into any shell, and else the placeholder.
func Argument(word, placeholder string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return placeholder
}
