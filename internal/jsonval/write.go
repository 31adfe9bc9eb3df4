package jsonval

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/pretty"
)

// Marshal is json.Marshal without its escapes for HTML.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// Compact answers as json.Compact does, several times faster.
func Compact[T ~string | ~[]byte](text T) ([]byte, error) {
	if Valid(text) {
		return pretty.UglyInPlace(append(make([]byte, 0, len(text)), text...)), nil
	}
	// The quick check does not say what is wrong.
	return nil, json.Compact(new(bytes.Buffer), []byte(text))
}

// Quote is text as a JSON string.
func Quote(text string) string { return string(AppendQuote(make([]byte, 0, 64), text)) }

// AppendQuote appends text as a JSON string.
func AppendQuote(out []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			quoted, _ := Marshal(text) // a string always encodes
			return append(out, quoted...)
		}
	}
	return append(append(append(out, '"'), text...), '"')
}

// Object writes a JSON object from names and JSON texts, in turn.
func Object(pairs ...string) []byte {
	size := len("{}")
	for _, text := range pairs {
		size += len(text) + 2 // each pair has two quotes, a colon and a comma
	}
	out := append(make([]byte, 0, size), '{')
	for i := 0; i < len(pairs); i += 2 {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(AppendQuote(out, pairs[i]), ':'), pairs[i+1]...)
	}
	return append(out, '}')
}
