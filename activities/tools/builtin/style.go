package builtin

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/agenttx-go/agenttx/activities/hints"
)

// style is how a file writes its text. The zero one changes nothing.
type style struct {
	// Encoding names one of encodings, which a byte-order mark has shown.
	Encoding string `json:"encoding,omitempty"`
	// CRLF means that all of its lines end so.
	CRLF bool `json:"crlf,omitempty"`
}

var encodings = map[string]struct {
	mark string
	encoding.Encoding
}{
	"utf-8":    {"\xef\xbb\xbf", unicode.UTF8BOM},
	"utf-16le": {"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)},
	"utf-16be": {"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)},
}

var errOtherEncoding = &pathFault{hints.InvalidValue, "is text in another encoding than UTF-8 or UTF-16, which this would change. Send only ASCII, or delete the file first."}

func styleOf(contents []byte) (s style) {
	for name, known := range encodings {
		// One that does not come back the same is no such text.
		if candidate := (style{Encoding: name}); bytes.HasPrefix(contents, []byte(known.mark)) && bytes.Equal(candidate.encode(candidate.decode(contents)), contents) {
			s = candidate
		}
	}
	text := s.decode(contents)
	lines := strings.Count(text, "\n")
	s.CRLF = lines > 0 && lines == strings.Count(text, "\r\n")
	return s
}

func (s style) decode(contents []byte) string {
	if s.Encoding != "" {
		contents, _ = encodings[s.Encoding].NewDecoder().Bytes(contents) // styleOf has tried it
	}
	return string(contents)
}

func (s style) encode(text string) []byte {
	if s.Encoding == "" {
		return []byte(text)
	}
	contents, _ := encodings[s.Encoding].NewEncoder().Bytes([]byte(strings.TrimPrefix(text, "\ufeff"))) // it takes any text
	if len(contents) == 0 {
		return []byte(encodings[s.Encoding].mark)
	}
	return contents
}

// lines gives a piece of text the file's line endings.
func (s style) lines(text string) string {
	if !s.CRLF {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
}

// mixesEncodings reports that new text would be UTF-8 in a file that has an older encoding.
func mixesEncodings(text, added string) bool {
	return !utf8.ValidString(text) && !strings.ContainsRune(text, 0) && utf8.RuneCountInString(added) != len(added)
}
