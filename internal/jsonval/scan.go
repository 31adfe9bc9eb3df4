package jsonval

import (
	"iter"
	"strings"
)

// These find where values end, and decode nothing. A library's parser would
// convert every number and unescape every string on the way, which is most of
// the cost of a large value that a step only passes on.

// split visits the members of an object or a list, as a name and JSON text. Items have no name.
func split(container string) iter.Seq2[string, string] {
	return func(yield func(name, raw string) bool) {
		for at := 1; ; {
			name := ""
			raw, end := next(container, at)
			if container[0] == '{' && raw != "" {
				name = unquote(raw)
				raw, end = next(container, end)
			}
			if raw == "" || !yield(name, raw) {
				return
			}
			at = end
		}
	}
}

// next returns the name or value that follows any separators at text[at], or "" if its container ends.
func next(text string, at int) (raw string, end int) {
	for at < len(text) && isSeparator(text[at]) {
		at++
	}
	switch {
	case at == len(text):
		end = at
	case text[at] == '"':
		end = stringEnd(text, at)
	case text[at] == '{' || text[at] == '[':
		end, _ = containerEnd(text, at)
	default:
		end = wordEnd(text, at)
	}
	return text[at:end], end
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func startsNumber(c byte) bool { return c == '-' || '0' <= c && c <= '9' }

// wordEnd is the index after the number, true, false or null at text[at].
func wordEnd(text string, at int) int {
	for at < len(text) && !isSeparator(text[at]) && text[at] != '}' && text[at] != ']' {
		at++
	}
	return at
}

// stringEnd is the index after the string that opens at text[at].
func stringEnd(text string, at int) int {
	for {
		quote := strings.IndexByte(text[at+1:], '"')
		if quote < 0 {
			return len(text)
		}
		at += 1 + quote
		escaped := false
		for i := at - 1; text[i] == '\\'; i-- {
			escaped = !escaped
		}
		if !escaped {
			return at + 1
		}
	}
}

// containerEnd is the index after the first object or list from text[at] on, and how deep that nests.
func containerEnd(text string, at int) (end, deepest int) {
	for depth := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = stringEnd(text, at) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
			if depth == 0 {
				return at + 1, deepest
			}
		}
	}
	return len(text), deepest
}

// MapScalars rewrites the JSON text of each string, name and number of a document, at any depth.
func MapScalars(doc string, rewrite func(raw string) string) string {
	var out strings.Builder
	out.Grow(len(doc))
	for at, end := 0, 0; at < len(doc); at = end {
		switch c := doc[at]; {
		case c == '"':
			end = stringEnd(doc, at)
		case startsNumber(c):
			end = wordEnd(doc, at)
		default:
			out.WriteByte(c)
			end = at + 1
			continue
		}
		out.WriteString(rewrite(doc[at:end]))
	}
	return out.String()
}
