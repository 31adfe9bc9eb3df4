package remote

import (
	"encoding/base64"
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// distinctBytes is the length from which a value is unlikely to turn up by chance.
const distinctBytes = 8

var (
	credentialName = lazy.Regexp(`(?i)token|secret|pass|pwd|key|auth|cred|cookie|session|signature|(\b|_)(pin|pw)(\b|_)`)
	// commonplace values, such as 8080, eu or v2, are also ordinary data.
	commonplace = lazy.Regexp(`^(?s:.{0,3}|[0-9.]{0,7}|[A-Za-z]{0,7})$`)
	word        = lazy.Regexp(`[A-Za-z0-9]+`)
)

// secret finds one value, however a service spells it.
type secret struct {
	value      string
	credential bool
	// spellings are those that can be put back. Markers hold their indexes, so new ones go last.
	spellings []string
	patterns  []pattern
}

type pattern struct {
	// anchor is in every match, and far quicker to look for.
	anchor    string
	expr      *regexp.Regexp
	wholeWord bool
}

func newSecret(value string, credential bool) *secret {
	s := &secret{value: value, credential: credential}
	if strings.TrimSpace(value) == "" || (!credential && commonplace().MatchString(value)) {
		return s
	}
	for _, piece := range pieces(value) {
		quoted, encoded := jsonval.Quote(piece), inBase64(piece)
		s.spellings = append(s.spellings, piece, quoted[1:len(quoted)-1], url.QueryEscape(piece), url.PathEscape(piece))
		s.spellings = append(s.spellings, encoded...)
		s.patterns = append(s.patterns, newPattern(piece, len(piece) < distinctBytes))
		for _, text := range encoded {
			s.patterns = append(s.patterns, newPattern(text, false))
		}
	}
	return s
}

// pieces are a value and the parts of it that a service may echo on their own:
// the token of "Bearer token", the password of "user:password", and a URL's
// password, query and long path.
func pieces(value string) []string {
	trimmed := strings.TrimSpace(value)
	parts := []string{trimmed}
	if address, err := url.Parse(trimmed); err == nil && address.Host != "" {
		password, _ := address.User.Password()
		parts = append(parts, password)
		if len(address.Path) >= 3*distinctBytes {
			parts = append(parts, address.Path)
		}
		for name, values := range address.Query() {
			if credentialName().MatchString(name) {
				parts = append(parts, values...)
			}
		}
	} else if i := strings.IndexAny(trimmed, " :"); i >= 0 {
		parts = append(parts, trimmed[i+1:])
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == value || commonplace().MatchString(part) })
	slices.Sort(parts)
	return append([]string{value}, parts...)
}

// inBase64 returns the letters that text becomes inside a longer encoded
// text, at each of the three offsets that it can have there.
func inBase64(text string) []string {
	const tellingLetters = 6
	var forms []string
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
			first, end := (offset*8+5)/6, (offset+len(text))*8/6
			if end-first >= tellingLetters && !slices.Contains(forms, encoded[first:end]) {
				forms = append(forms, encoded[first:end])
			}
		}
	}
	return forms
}

var shortEscapes = map[rune]string{
	'\n': `|\\+n`, '\r': `|\\+r`, '\t': `|\\+t`, ' ': `|\+`,
	'&': `|&amp;`, '<': `|&lt;`, '>': `|&gt;`, '"': `|&quot;`, '\'': `|&apos;`,
}

// newPattern matches text with any of its signs escaped for JSON, a URL or
// HTML. Encoders differ in which signs they escape.
func newPattern(text string, wholeWord bool) pattern {
	var expr strings.Builder
	for _, r := range text {
		if word().MatchString(string(r)) {
			expr.WriteRune(r)
			continue
		}
		var percent, unicode string
		for _, b := range []byte(string(r)) {
			percent += fmt.Sprintf("%%(?:25)?%02x", b)
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			unicode += fmt.Sprintf(`\\+u%04x`, unit)
		}
		fmt.Fprintf(&expr, `(?:(?i:%s|%s|&#0*%d;|&#x0*%x;)%s|\\*%s)`, percent, unicode, r, r, shortEscapes[r], regexp.QuoteMeta(string(r)))
	}
	anchor := slices.MaxFunc(append(word().FindAllString(text, -1), ""), func(a, b string) int { return len(a) - len(b) })
	return pattern{anchor: anchor, expr: regexp.MustCompile(expr.String()), wholeWord: wholeWord}
}

func (s *secret) mayBeIn(text string) bool {
	return slices.ContainsFunc(s.patterns, func(p pattern) bool { return strings.Contains(text, p.anchor) })
}

// find yields the start and end of each place where text holds the secret.
func (s *secret) find(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for _, p := range s.patterns {
			if !strings.Contains(text, p.anchor) {
				continue
			}
			for _, at := range p.expr.FindAllStringIndex(text, -1) {
				if p.wholeWord && insideWord(text, at[0], at[1]) {
					continue
				}
				if !yield(at[0], at[1]) {
					return
				}
			}
		}
	}
}

var endsInEscape = lazy.Regexp(`(%[0-9A-Fa-f]{2}|\\[nrt]|\\u[0-9A-Fa-f]{4})$`)

func insideWord(text string, start, end int) bool {
	before, after := text[max(start-6, 0):start], text[end:min(end+1, len(text))]
	return word().MatchString(after) || (word().MatchString(before[max(len(before)-1, 0):]) && !endsInEscape().MatchString(before))
}

// spellingOf names a match in its marker.
func (s *secret) spellingOf(match string) string {
	switch index := slices.Index(s.spellings, match); index {
	case -1:
		return "?"
	case 0:
		return ""
	default:
		return strconv.Itoa(index)
	}
}
