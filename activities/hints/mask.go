package hints

import (
	"slices"
	"strings"
)

const (
	masked = "***"

	// reach bounds every look ahead that may find nothing, which keeps Mask linear.
	reach = 256
	// maxRepeats is how many different secrets are also looked for where nothing marks them.
	maxRepeats = 16
)

// Mask returns text with each secret replaced by "***": the values of names
// such as password, token and Authorization, passwords in URLs and connection
// strings, well-known kinds of key, JWTs, private keys and card numbers.
// Ordinary ids stay.
func Mask(text string) string {
	text = maskMarked(text)
	return hideWords(text, diagnose(plain(text)).secrets())
}

// HoldsSecret reports whether an argument has a secret in it. Its name may be all that marks it as one.
func HoldsSecret(name, value string) bool {
	labelled := name + "=" + value
	// To read a text as an error takes a hundred times as long, and one word is none.
	if !strings.ContainsAny(value, " \t\n{") {
		return maskMarked(labelled) != labelled
	}
	return Mask(labelled) != labelled
}

// maskMarked masks the secrets that their name or their shape gives away.
func maskMarked(text string) string {
	m := masker{text: text, namedAt: -1}
	text = m.run()
	return hideWords(text, m.seen)
}

func hideWords(text string, secrets []string) string {
	for _, secret := range secrets {
		text = hideWord(text, secret)
	}
	return text
}

// masker reads a text once, word by word.
type masker struct {
	text     string
	previous string
	// namedAt is where the latest name of a secret ended, or -1.
	namedAt int
	seen    []string
}

func (m *masker) run() string {
	var out strings.Builder
	text, copied := m.text, 0
	for i := 0; i < len(text); {
		if skip := escapeLength(text[i:]); skip > 0 {
			i += skip
			continue
		}
		if !isAlphanumeric(text[i]) && text[i] != ':' {
			i++
			continue
		}
		end := i + 1
		for text[i] != ':' && end < len(text) && isWordByte(text[end]) {
			end++
		}
		from, to := m.secretAt(i, end)
		m.previous, i = text[i:end], end
		if to <= from {
			continue
		}
		out.WriteString(text[copied:from])
		out.WriteString(masked)
		copied, i = to, to
		if secret := text[from:to]; len(m.seen) < maxRepeats && len(secret) <= reach && looksRandom(secret) && !slices.Contains(m.seen, secret) {
			m.seen = append(m.seen, secret)
		}
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// escapeLength is the length of the escape or colour code that text starts
// with, whose letters would otherwise seem to be part of the next word.
func escapeLength(text string) int {
	switch {
	case text[0] == '\\' && strings.IndexByte("nrt", byteAt(text, 1)) >= 0:
		return 2
	case strings.HasPrefix(text, `\u00`), strings.HasPrefix(text, "\x1b["):
		return span(text, 2, "0123456789;m")
	}
	return 0
}

// secretAt finds the secret that the word text[start:end] is, or announces.
func (m *masker) secretAt(start, end int) (from, to int) {
	text, previous := m.text, m.previous
	word, rest := text[start:end], text[end:]
	switch {
	case word == ":":
		from, to = connectionPassword(rest)
	case isKey(word):
		return start, start + len(strings.TrimRight(word, "."))
	case isDigit(word[0]) && cardLength(text[start:]) > 0:
		return start, start + cardLength(text[start:])
	case word == "BEGIN":
		from, to = privateKey(rest)
	case word == "hooks.slack.com", word == "api.telegram.org", word == "discord.com" && strings.HasPrefix(rest, "/api/webhooks"):
		if strings.HasPrefix(rest, "/") {
			from, to = 1, until(rest, " \t\r\n\"'\\")
		}
	case (word == "key" || word == "code") && start > 0 && (text[start-1] == '?' || text[start-1] == '&'):
		from, to = namedValue(rest, credential)
		if to-from < 12 {
			return 0, 0
		}
	case word == "Basic":
		from, to = namedValue(rest, credential)
		if to-from < 12 {
			return 0, 0
		}
	case strings.EqualFold(word, "by") && strings.EqualFold(previous, "identified"):
		from, to = namedValue(rest, password)
	case strings.EqualFold(word, "key") && len(previous) < 16:
		from, to = namedValue(rest, secrecyOf(previous+word))
	case strings.EqualFold(word, "auth") && strings.HasPrefix(rest, "', args: ["):
		from, to = len("', args: ["), until(rest, "]")
	case strings.EqualFold(word, "cookie"), strings.EqualFold(word, "set-cookie"):
		from, to = cookies(rest)
	case word == "port" && previous == "invalid" && strings.HasPrefix(rest, ` ":`):
		// Go reads a password with a / in it as a port, and quotes it.
		from, to = namedValue(rest, password)
	case (word == "u" || word == "user") && byteAt(text, start-1) == '-' && byteAt(rest, 0) == ' ':
		login := rest[:1+until(rest[1:min(len(rest), reach)], " \r\n")] // curl -u user:password
		if colon := strings.IndexByte(login, ':'); colon > 0 {
			from, to = colon+1, len(login)
		}
	case word == "loc" && strings.HasPrefix(rest, ": [Array]"):
		m.namedAt = end // Node left the name out, and it may be that of a secret.
	case word == "input_value" && strings.HasPrefix(rest, "={"):
		// pydantic cuts the middle out of an object, and with it the name of what follows.
		shown, _, _ := strings.Cut(rest[:min(len(rest), reach)], ", input_type=")
		if strings.Contains(shown, "...") {
			from, to = 1, len(shown)
		}
	case slices.Contains(rejected, word) && m.namedAt >= 0 && start-m.namedAt < reach && !strings.Contains(text[m.namedAt:start], "}"):
		if strings.IndexByte("=:\"'\\", byteAt(rest, 0)) >= 0 {
			from, to = namedValue(rest, password)
		}
	default:
		if kind := secrecyOf(word); kind != public && !strings.EqualFold(previous, "unexpected") && !strings.HasSuffix(word, ".") {
			from, to = namedValue(rest, kind)
			if to <= from {
				m.namedAt = end
			}
			if strings.HasSuffix(text[:start], "--") && to <= from {
				// An option's value is the next word, or the next string of a list.
				at := span(rest, 0, `\"', `)
				from, to = bareValue(rest, at, kind, at > 0, false)
			}
		}
	}
	return end + from, end + to
}

// connectionPassword finds the password after the colon of scheme://user:password@host
// or user:password@tcp(host).
func connectionPassword(rest string) (from, to int) {
	if !strings.HasPrefix(rest, "//") {
		ahead := rest[:min(len(rest), reach)]
		for _, network := range []string{"@tcp(", "@unix(", "@(", "@/"} {
			if at := strings.Index(ahead, network); at > 0 && !strings.ContainsAny(ahead[:at], " \t\r\n\"") {
				return 0, at
			}
		}
		return 0, 0
	}
	url := rest[:until(rest[:min(len(rest), 4*reach)], " \t\r\n\"")]
	authority := url[:2+until(url[2:], "/?#")]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	switch {
	case at < 0 && colon >= 0 && authority[2] != '[' && strings.Trim(authority[colon+1:], "0123456789',)") != "":
		// No port follows the colon, so this is a password with an unescaped / ? or #.
		return colon + 1, strings.LastIndexByte(url, '@')
	case colon >= 0 && colon+1 < at:
		return colon + 1, at
	case at >= 16:
		return 2, at
	}
	return 0, 0
}

func cookies(rest string) (from, to int) {
	if list, ok := strings.CutPrefix(rest, ": "); ok && byteAt(list, until(list[:min(len(list), reach)], "= \"'")) == '=' {
		return 2, 2 + until(list, "\r\n\"'\\")
	}
	return namedValue(rest, credential)
}

func privateKey(rest string) (from, to int) {
	header, _, ok := strings.Cut(rest[:min(len(rest), 48)], "-----")
	if !ok || !strings.Contains(header, "PRIVATE KEY") {
		return 0, 0
	}
	to = strings.Index(rest, "-----END")
	if to < 0 {
		to = len(rest)
	}
	return len(header) + len("-----"), to
}

// hideWord masks secret wherever it is not part of a longer word.
func hideWord(text, secret string) string {
	var out strings.Builder
	for {
		before, after, ok := strings.Cut(text, secret)
		out.WriteString(before)
		if !ok {
			return out.String()
		}
		if len(secret) < 8 && (isAlphanumeric(byteAt(before, len(before)-1)) || isAlphanumeric(byteAt(after, 0))) {
			out.WriteString(secret)
		} else {
			out.WriteString(masked)
		}
		text = after
	}
}
