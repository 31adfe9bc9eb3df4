package httptool

import (
	"cmp"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// Encoding is how a payload becomes a body.
type Encoding string

// The encodings.
const (
	JSON Encoding = "json"
	// Form sends an object as form fields.
	Form Encoding = "form"
	// Text sends a string as it is.
	Text Encoding = "text"
	// Base64 sends the bytes that a string stands for.
	Base64 Encoding = "base64"
)

var usualType = map[Encoding]string{
	JSON: "application/json", Form: "application/x-www-form-urlencoded", Text: "text/plain; charset=utf-8", Base64: "application/octet-stream",
}

// encoding looks at the Content-Type as the file has it, so that a template
// which comes to a JSON type does not put a stored document in quotes.
func (r Request) encoding() Encoding {
	if given := r.Headers["Content-Type"]; r.Encoding == "" && given != "" && !isJSON(given) {
		return Text
	}
	return cmp.Or(r.Encoding, JSON)
}

// SendsText reports whether the answer at root, "before" or "result", goes into a raw body as its text or its base64.
func (r Request) SendsText(root string) bool {
	body := jsonval.Parse(r.Body)
	field, raw := map[Encoding]string{Text: remote.TextField, Base64: remote.Base64Field}[r.encoding()]
	return raw && body.IsString() && slices.ContainsFunc(template.Parse(body.Text(), root), func(part template.Part) bool {
		return part.Ref != nil && slices.Equal(part.Ref.Path, []string{field})
	})
}

func (r Request) setBody(m *message, scope *remote.Scope) (err error) {
	encoding, given := r.encoding(), m.header.Get("Content-Type")
	if given == "" {
		encoding = cmp.Or(r.Encoding, JSON)
		m.header.Set("Content-Type", usualType[encoding])
	}
	switch encoding {
	case Form:
		if !m.payload.IsObject() {
			return errNoFields
		}
		var fields []string
		for _, member := range m.payload.Members() {
			fields = appendFields(fields, member.Name, member.Value)
		}
		m.body = []byte(strings.Join(fields, "&"))
	case Base64:
		if m.body, err = base64.StdEncoding.DecodeString(m.payload.Text()); err != nil || !m.payload.IsString() {
			return errors.New("the body must be a string in base64")
		}
	case Text:
		if m.payload.IsNull() && r.Body != nil {
			return errors.New("the body is sent as text, so it cannot be null")
		}
		if charsetOf(given) != "" || !r.setTextAsRead(m, scope) {
			m.body, err = encode(m.payload.Text(), charsetOf(given))
		}
	default:
		m.body, err = encode(m.payload.Raw(), charsetOf(given))
	}
	return err
}

// setTextAsRead sends ${before.text} in the charset in which it came, which is
// right both for a service that keeps bytes and for one that reads them.
func (r Request) setTextAsRead(m *message, scope *remote.Scope) bool {
	if !r.SendsText(remote.Before) {
		return false
	}
	charset := charsetOf(scope.Lookup(template.Ref{Root: remote.BeforeHeaders, Path: []string{"Content-Type"}}).Text())
	body, err := encode(m.payload.Text(), charset)
	if err != nil || string(body) == m.payload.Text() {
		return false
	}
	m.body = body
	m.header.Set("Content-Type", withCharset(m.header.Get("Content-Type"), charset))
	return true
}
