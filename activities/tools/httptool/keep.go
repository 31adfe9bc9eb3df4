package httptool

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Needs is what a tool's templates take from one of its answers.
type Needs struct {
	// Root is how the templates name the output: "before" or "result".
	Root  string
	Paths [][]string
	// Headers are names in lower case.
	Headers []string
	// Text means that the output's text, or its base64, goes into a raw body.
	Text bool
}

// keep completes an OK result with what later steps and actions need of the answer.
func (r Request) keep(result tools.Result, a answer) tools.Result {
	if r.Needs != nil {
		if why := r.Needs.inexact(a); why != "" {
			return r.notExact(why, result)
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

func (n *Needs) headers(a answer) []byte {
	var pairs []string
	for _, name := range n.Headers {
		if values := a.Header.Values(name); values != nil && (name != "location" || !a.backToCollection()) {
			pairs = append(pairs, name, jsonval.Quote(strings.Join(values, ", ")))
		}
	}
	if pairs == nil {
		return nil
	}
	return jsonval.Object(pairs...)
}

// backToCollection reports a 303 that returns to the list that was posted to, as in
// /notes?saved=1. An undo that went there would remove more than the step made.
func (a answer) backToCollection() bool {
	target, err := a.Location()
	return err == nil && a.StatusCode == http.StatusSeeOther && a.Request.Method == http.MethodPost &&
		target.RawQuery != "" && holds(target, a.Request.URL)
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
