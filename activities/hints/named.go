package hints

import (
	"slices"
	"strings"
)

var (
	// fillers may stand between a name and its value: "API key provided: …".
	fillers = []string{"provided", "given", "supplied", "value", "is", "was", "header", "bearer", "basic", "token", "digest", "apikey"}
	// rejected are validators' names for the value of the field that they have just named.
	rejected = []string{"input", "input_value", "value", "rejectedValue"}
	// prose is what follows "password:" in a complaint about one.
	prose = strings.Fields(`a an the is was must should may can can't cannot does has not no yes null nil none undefined true false
		required missing invalid incorrect wrong expired empty too field input string value expected this please
		password permission access authentication failed error unknown`)
)

// namedValue finds the value in rest, which follows a name of the given secrecy.
func namedValue(rest string, kind secrecy) (from, to int) {
	if kind == public {
		return 0, 0
	}
	if open := strings.Index(rest[:min(len(rest), 64)], ")=("); open >= 0 && strings.IndexByte(`),"`, rest[0]) >= 0 {
		// PostgreSQL's Key (name, other)=(value, other)
		return open + 3, open + 3 + until(rest[open+3:], ")\n")
	}
	if end := until(rest[:min(len(rest), reach)], "<"); strings.HasPrefix(rest, ">") && strings.HasPrefix(rest[end:], "</") {
		return 1, end // XML
	}
	closed := span(rest, 0, `\"']`)
	at := span(rest, closed, " \t")
	separator := rest[at:span(rest, at, ":=>")]
	switch separator {
	case ":", "=", "=>", ":=":
		if separator == "=" && at == closed && strings.IndexByte(" &", byteAt(rest, at+1)) >= 0 {
			return 0, 0
		}
		at = span(rest, at+len(separator), " \t")
	case "":
		if closed > 0 || at == 0 {
			return 0, 0
		}
	default:
		return 0, 0
	}
	assigned, strong := separator != "", separator != "" && separator != ":"
	for range 3 {
		listed := byteAt(rest, at) == '['
		if listed || byteAt(rest, at) == 'b' && byteAt(rest, at+1) == '\'' {
			at = span(rest, at+1, " ")
		}
		if from, to, ok := quotedAt(rest, at); ok {
			first, _, several := strings.Cut(rest[from:to], " ")
			complaint := several && slices.Contains(prose, strings.ToLower(first)) || listed && strings.Count(rest[from:to], " ") > 1
			if complaint && !strong ||
				!assigned && kind == credential && !looksRandom(rest[from:to]) {
				return 0, 0
			}
			return from, to
		}
		to = at + until(rest[at:min(len(rest), at+32)], " :")
		if !slices.Contains(fillers, strings.ToLower(rest[at:to])) || to == len(rest) {
			break
		}
		// What follows a scheme, as in "Authorization: Basic …", is a secret whatever it looks like.
		strong = assigned && (rest[at:to] == "Bearer" || rest[at:to] == "Basic")
		assigned = rest[to] == ':'
		at = span(rest, to, ": ")
	}
	if closed > 0 && !strong && !isDigit(byteAt(rest, at)) {
		// In data a quoted name has a quoted value, so this is a sentence about the field.
		assigned = false
	}
	return bareValue(rest, at, kind, assigned, strong)
}

// bareValue judges the unquoted word at rest[at:].
func bareValue(rest string, at int, kind secrecy, assigned, strong bool) (from, to int) {
	if strings.IndexByte("{[(</", byteAt(rest, at)) >= 0 && !strong {
		return 0, 0
	}
	const stops = " \t\r\n\"'\\&,;"
	to = at + until(rest[at:], stops)
	// A password may hold a separator, if no other name=value follows it.
	for kind == password && strong && strings.IndexByte("&,;", byteAt(rest, to)) >= 0 {
		more := rest[to+1 : to+1+until(rest[to+1:min(len(rest), to+reach)], stops)]
		if more == "" || strings.Contains(more, "=") {
			break
		}
		to += 1 + len(more)
	}
	word := strings.TrimRight(rest[at:to], ".:)]}>")
	plain := slices.Contains(prose, strings.ToLower(word))
	if looksRandom(word) || strong && word != "None" || assigned && kind == password && !plain {
		return at, at + len(word)
	}
	return 0, 0
}
