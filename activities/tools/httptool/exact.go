package httptool

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// This file decides what ${….text} and ${….base64} mean for an answer, and whether a copy of it is exact.

func (n *Needs) uses(path ...string) bool {
	return slices.ContainsFunc(n.Paths, func(used []string) bool { return slices.Equal(used, path) })
}

// usesMoreThan reports whether the templates read the answer as a record with other fields.
func (n *Needs) usesMoreThan(field string) bool {
	return slices.ContainsFunc(n.Paths, func(path []string) bool { return !slices.Equal(path, []string{field}) })
}

// wantsText reports whether "text" is the whole answer, rather than a field of its JSON.
func (n *Needs) wantsText(a answer) bool {
	if !n.uses(remote.TextField) || !utf8.Valid(a.text) {
		return false
	}
	return n.Text || !a.hasField(remote.TextField) && !a.saysJSON() && !n.usesMoreThan(remote.TextField)
}

func (n *Needs) wantsBytes(a answer) bool {
	return n.uses(remote.Base64Field) && (n.Text || !a.hasField(remote.Base64Field) || !a.saysJSON())
}

func (a answer) hasField(name string) bool {
	return jsonval.Parse(remote.AsJSON(a.text)).Get(name) != nil
}

func (a answer) saysJSON() bool { return isJSON(a.Header.Get("Content-Type")) }

// inexact says why a template would not get what the service holds, or returns "".
func (n *Needs) inexact(a answer) string {
	forBytes := fmt.Sprintf(`the tools file needs ${%s.base64} and "encoding: base64"`, n.Root)
	copies := n.uses() || n.wantsText(a) || n.wantsBytes(a)
	switch {
	case copies && (a.StatusCode == http.StatusPartialContent || a.StatusCode == http.StatusNonAuthoritativeInfo):
		return fmt.Sprintf("the answer (HTTP %d) is only a part, or a proxy has altered it, so a copy would not be exact", a.StatusCode)
	case copies && coding(a.Response) != "" && !n.keepsCoding():
		return fmt.Sprintf("the answer has a Content-Encoding that the node cannot decode. Send ${%s_headers.Content-Encoding} back with its bytes", n.Root)
	}
	if field := n.ambiguous(a); field != "" {
		return fmt.Sprintf("${%s.%s} could be the whole answer or its JSON field '%[2]s'. For the whole, %s", n.Root, field, forBytes)
	}
	if ref := n.lossy(a); ref != "" {
		return fmt.Sprintf("the answer is not text in its charset, so %s would not be exact. For bytes, %s", ref, forBytes)
	}
	return ""
}

// ambiguous returns the name that fits both the whole answer and a field of it, or "".
// A stored JSON file and a record that wraps a text look the same, and a wrong guess corrupts either.
func (n *Needs) ambiguous(a answer) string {
	has := func(field string) bool { return n.uses(field) && a.hasField(field) }
	alone := func(field string) bool { return n.Root == remote.Before && !n.usesMoreThan(field) }
	switch {
	case has(remote.TextField) && n.Text && a.saysJSON(),
		has(remote.TextField) && !n.Text && !a.saysJSON() && alone(remote.TextField):
		return remote.TextField
	case has(remote.Base64Field) && !n.Text && a.saysJSON() && alone(remote.Base64Field):
		return remote.Base64Field
	}
	return ""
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

// notExact fails the step now, rather than its undo later.
func (r Request) notExact(why string, done tools.Result) tools.Result {
	what := "Nothing was changed"
	if !r.Reads {
		what = "The service has acted, and cannot be undone"
	}
	result := tools.Refuse(hints.New(hints.InvalidValue, "", "", what+": "+why+"."))
	if !r.Reads {
		result.Outcome, result.Unanswered = tools.Unknown, done.Accepted
	}
	return result
}
