package jsonval

import (
	"bytes"
	"encoding/json"
	"strings"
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

// Rewrite is v's JSON, with what change returns in place of each value that is
// no object and no list. The items of a list go by the list's name.
func (v *Value) Rewrite(change func(name string, leaf *Value) string) string {
	return string(v.appendRewritten(make([]byte, 0, len(v.Raw())), "", change))
}

func (v *Value) appendRewritten(out []byte, name string, change func(string, *Value) string) []byte {
	if !v.IsObject() && !v.IsList() {
		return append(out, change(name, v)...)
	}
	out = append(out, v.raw[0])
	for i, member := range v.Members() {
		if i > 0 {
			out = append(out, ',')
		}
		if v.IsObject() {
			name, out = member.Name, append(AppendQuote(out, member.Name), ':')
		}
		out = member.appendRewritten(out, name, change)
	}
	return append(out, v.raw[len(v.raw)-1])
}

// Canonical is the same for JSON texts that differ only in spacing and in the order of names.
func Canonical(text string) string {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil || strings.Trim(text[decoder.InputOffset():], " \t\r\n") != "" {
		return text
	}
	sorted, _ := json.Marshal(value) // it has just been decoded
	return string(sorted)
}
