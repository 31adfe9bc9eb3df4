package httptool

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// Needs is what a tool's templates take from one of its answers.
type Needs struct {
	// Root is how the templates name the output: "before" or "result".
	Root  string
	Paths [][]string
	// Headers are names in lower case.
	Headers []string
	// Text means that the output's text goes into a raw body.
	Text bool
}

// keep completes an OK result with what later steps and actions need of the answer.
func (r Request) keep(result tools.Result, a answer) tools.Result {
	if r.Needs != nil {
		if lossy := r.Needs.lossy(a); lossy != "" {
			return r.notText(lossy, result)
		}
		result.Headers = r.Needs.headers(a)
	}
	if result.TooLarge {
		return result
	}
	if r.Needs != nil && r.Needs.wantsText(a) {
		result.Output = withField(result.Output, remote.TextField, string(a.text))
	}
	if r.Needs != nil && r.Needs.wantsBytes(a) {
		result.Output = withField(result.Output, remote.Base64Field, base64.StdEncoding.EncodeToString(a.raw))
	}
	result.Output = withLocation(result.Output, a)
	return result
}

func (n *Needs) uses(field string) bool {
	return slices.ContainsFunc(n.Paths, func(path []string) bool { return slices.Equal(path, []string{field}) })
}

// wantsText reports whether "text" is the whole answer, rather than a field of its JSON.
func (n *Needs) wantsText(a answer) bool {
	if !n.uses(remote.TextField) || !utf8.Valid(a.text) {
		return false
	}
	hasField, declared := a.field(remote.TextField) != nil, isJSON(a.Header.Get("Content-Type"))
	if n.Text {
		return !hasField || !declared
	}
	readsFields := slices.ContainsFunc(n.Paths, func(path []string) bool { return !slices.Equal(path, []string{remote.TextField}) })
	return !hasField && !declared && !readsFields
}

func (n *Needs) wantsBytes(a answer) bool {
	return n.uses(remote.Base64Field) && (a.field(remote.Base64Field) == nil || !isJSON(a.Header.Get("Content-Type")))
}

func (a answer) field(name string) *jsonval.Value {
	return jsonval.Parse(remote.AsJSON(a.text)).Get(name)
}

// lossy returns the first template that the answer has no exact value for, or "".
func (n *Needs) lossy(a answer) string {
	for _, name := range n.Headers {
		if !utf8.ValidString(strings.Join(a.Header.Values(name), "")) {
			return template.Ref{Root: n.Root + "_headers", Path: []string{name}}.String()
		}
	}
	if utf8.Valid(a.text) {
		return ""
	}
	doc := jsonval.Parse(remote.AsJSON(a.text))
	for _, path := range n.Paths {
		if slices.Equal(path, []string{remote.Base64Field}) {
			continue
		}
		if value := template.Select(doc, path); value == nil || !utf8.ValidString(value.Raw()) {
			return template.Ref{Root: n.Root, Path: path}.String()
		}
	}
	return ""
}

// notText fails the step now, rather than its undo later.
func (r Request) notText(ref string, done tools.Result) tools.Result {
	what := "Nothing was changed"
	if !r.Reads {
		what = "The service has acted, and cannot be undone"
	}
	result := tools.Refuse(hints.New(hints.InvalidValue, "", "", fmt.Sprintf(
		"%s: the answer is not text in its charset, so %s would not be exact. For bytes, the tools file needs ${%s.base64} and \"encoding: base64\".",
		what, ref, r.Needs.Root)))
	if !r.Reads {
		result.Outcome, result.Unanswered = tools.Unknown, done.Accepted
	}
	return result
}

func (n *Needs) headers(a answer) []byte {
	var pairs []string
	for _, name := range n.Headers {
		if values := a.Header.Values(name); values != nil {
			pairs = append(pairs, name, jsonval.Quote(strings.Join(values, ", ")))
		}
	}
	if pairs == nil {
		return nil
	}
	return jsonval.Object(pairs...)
}

// withLocation adds the Location of what a request made, unless the body has that id.
// It does not set "id", since the last segment may be a job's, and an undo would then remove something else.
func withLocation(output []byte, a answer) []byte {
	if a.StatusCode != http.StatusCreated && a.StatusCode != http.StatusAccepted && a.StatusCode != http.StatusSeeOther {
		return output
	}
	location, body := a.Header.Get("Location"), jsonval.Parse(output)
	target, err := url.Parse(location)
	if location == "" || err != nil || !utf8.ValidString(location) || !body.IsObject() && !body.IsNull() {
		return output
	}
	id, _ := url.PathUnescape(path.Base(target.EscapedPath()))
	if id == body.Get("id").Text() {
		return output
	}
	if body.Get("location") == nil {
		output = withField(output, "location", location)
	}
	if body.Get("location_id") == nil && id != "." && id != "/" && utf8.ValidString(id) {
		output = withField(output, "location_id", id)
	}
	return output
}

// withField sets a field of an object. Any other value gives way to an object.
func withField(output []byte, name, text string) []byte {
	var pairs []string
	if doc := jsonval.Parse(output); doc.IsObject() {
		for _, member := range doc.Members() {
			if member.Name != name {
				pairs = append(pairs, member.Name, member.Raw())
			}
		}
	}
	return jsonval.Object(append(pairs, name, jsonval.Quote(text))...)
}
