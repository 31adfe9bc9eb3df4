package hints

import "strings"

// quotedAt finds the inside of the string that opens at text[at], whose quotes
// may themselves be escaped. One that never closes ends with its line.
func quotedAt(text string, at int) (from, to int, ok bool) {
	open := span(text, at, `\`)
	quote := byteAt(text, open)
	if quote != '"' && quote != '\'' && quote != '`' {
		return 0, 0, false
	}
	depth, slashes := open-at, 0
	for to = open + 1; to < len(text) && text[to] != '\n'; to++ {
		if text[to] == quote && slashes%(2*depth+2) == depth {
			return open + 1, to - depth, true
		}
		slashes++
		if text[to] != '\\' {
			slashes = 0
		}
	}
	return open + 1, to, true
}

// until is the index of the first of stops in text, or its length.
func until(text, stops string) int {
	if i := strings.IndexAny(text, stops); i >= 0 {
		return i
	}
	return len(text)
}

// span is the index of the first byte from at on that is not in set.
func span(text string, at int, set string) int {
	for at < len(text) && strings.IndexByte(set, text[at]) >= 0 {
		at++
	}
	return at
}

func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isAlphanumeric(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isWordByte(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' }
