package tools

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// What \s, \S and . mean in ECMA-262. Go's \s is ASCII only, and its . takes \r.
const (
	spaces    = `\t-\r \xA0\x{1680}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}\x{2000}-\x{200A}`
	notSpaces = `\x00-\x08\x0E-\x1F!-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
	anyInLine = `[^\n\r\x{2028}\x{2029}]`
)

var (
	escape = lazy.Regexp(`(?s)\\.`)
	// atom is an escape, a whole class or a dot.
	atom = lazy.Regexp(`(?s)\\.|\[(?:\\.|[^\]\\])*\]|\.`)
	// goSyntax changes what a dot or a bracket is: the s flag, \Q…\E and [:alpha:].
	goSyntax = lazy.Regexp(`\(\?[imU]*s|\\Q|\[:\^?[a-z]+:\]`)
)

// goSpelling writes an ECMA-262 pattern so that it means the same in Go's
// syntax, if it compiles there. It is not safe if it has [] or [^], which are
// whole classes in the one and open a class in the other.
func goSpelling(source string) (respelled string, safe bool) {
	if goSyntax().MatchString(source) {
		return source, true
	}
	safe = true
	respelled = atom().ReplaceAllStringFunc(source, func(part string) string {
		switch part {
		case `[]`, `[^]`:
			safe = false
		case `.`:
			return anyInLine
		case `\s`, `\S`:
			part = "[" + part + "]"
		}
		return escape().ReplaceAllStringFunc(part, spelledOut)
	})
	if !safe {
		return source, false
	}
	return respelled, true
}

// spelledOut gives the members of \s or \S. Each list ends in a range, so that a hyphen after it stays one.
func spelledOut(escaped string) string {
	switch escaped {
	case `\s`:
		return spaces
	case `\S`:
		return notSpaces
	}
	return escaped
}

// strictSpelling rewrites needless escapes such as \_ and \@, which are common and which the u flag forbids.
func strictSpelling(source string) string {
	return escape().ReplaceAllStringFunc(source, func(escaped string) string {
		if strings.Contains(" !\"#%&',-:;<=>@_`~", escaped[1:]) {
			return fmt.Sprintf(`\x%02X`, escaped[1])
		}
		return escaped
	})
}
