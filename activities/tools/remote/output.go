package remote

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The fields of an output that stand for an answer which is not JSON.
const (
	TextField   = "text"
	Base64Field = "base64"
)

// AsJSON returns the JSON that a body holds, or nil. Its strings may not be UTF-8.
func AsJSON(body []byte) []byte {
	if trimmed := trim(body); jsonval.Valid(trimmed) {
		return trimmed
	}
	return nil
}

func trim(body []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))) }

// output is a body as valid UTF-8 JSON: itself, {} if it is empty, or else
// {"text": …}. Bytes that are not text become {"base64": …}, so that no copy is lossy.
func output(body []byte) json.RawMessage {
	doc, isText := AsJSON(body), utf8.Valid(body)
	switch {
	case len(trim(body)) == 0:
		return json.RawMessage("{}")
	case isText && doc != nil:
		return doc
	case isText:
		return jsonval.Object(TextField, jsonval.Quote(string(body)))
	case doc != nil && !jsonval.TooDeep(doc):
		// One bad string must not cost the id that stands next to it.
		mended := jsonval.Parse(doc).Rewrite(func(_ string, leaf *jsonval.Value) string {
			if raw := leaf.Raw(); !utf8.ValidString(raw) {
				return string(asBase64([]byte(leaf.Text())))
			}
			return leaf.Raw()
		})
		if namesAreText(doc) {
			return json.RawMessage(mended)
		}
	}
	return asBase64(body)
}

func namesAreText(doc []byte) bool {
	for node := range jsonval.Parse(doc).Walk() {
		if !utf8.ValidString(node.Field()) {
			return false
		}
	}
	return true
}

func asBase64(data []byte) json.RawMessage {
	return jsonval.Object(Base64Field, jsonval.Quote(base64.StdEncoding.EncodeToString(data)))
}
