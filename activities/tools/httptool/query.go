package httptool

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

var errNoFields = errors.New("only a JSON object can be sent as a query or a form")

// appendParameters adds the parameters that the URL spells out.
func (r Request) appendParameters(query []string, scope *remote.Scope) ([]string, error) {
	// A DELETE that lost its filter could delete everything.
	optional := r.Method != http.MethodDelete
	for _, p := range r.URL.query {
		if p.name == "" || (optional && scope.Absent(p.value)) {
			continue
		}
		if ref := template.Sole(p.value); ref != nil && r.Encoding != JSON {
			if list := scope.Lookup(*ref); isFlatList(list) {
				if !optional && len(list.Members()) == 0 {
					return nil, &remote.ValueError{Ref: *ref, Why: "says what a DELETE removes, so it cannot be an empty list"}
				}
				for _, item := range list.Members() {
					query = append(query, p.name+escape(item.Text()))
				}
				continue
			}
		}
		value, err := join(scope, p.value, func(_ template.Ref, value *jsonval.Value) (string, error) { return escape(value.Text()), nil })
		if err != nil {
			return nil, err
		}
		query = append(query, p.name+value)
	}
	return query, nil
}

// appendQuery adds a GET's payload in OpenAPI's default style: form, exploded.
func (r Request) appendQuery(query []string, payload *jsonval.Value) ([]string, error) {
	if !payload.IsObject() {
		return nil, errNoFields
	}
	for _, field := range payload.Members() {
		switch {
		case r.Body == nil && (r.URL.fixes(field.Name) || r.URL.uses(field.Name)):
		case r.Encoding == Form:
			query = appendFields(query, field.Name, field.Value)
		case field.IsObject():
			for _, member := range field.Members() {
				if r.URL.fixes(member.Name) || r.bodyFixes(member.Name, field.Name) {
					return nil, fmt.Errorf("'%s' holds '%s', a parameter that the tool sets itself", field.Name, member.Name)
				}
				query = appendRepeated(query, member.Name, member.Value)
			}
		default:
			query = appendRepeated(query, field.Name, field.Value)
		}
	}
	return query, nil
}

// appendRepeated repeats a list's name for each item. OpenAPI leaves deeper values open, so they go as in a form.
func appendRepeated(query []string, name string, value *jsonval.Value) []string {
	if !isFlatList(value) {
		return appendFields(query, name, value)
	}
	for _, item := range value.Members() {
		query = appendFields(query, name, item.Value)
	}
	return query
}

// appendFields adds a value as form fields, nested as a[b][0].
func appendFields(fields []string, name string, value *jsonval.Value) []string {
	switch {
	case value.IsNull():
		return append(fields, url.QueryEscape(name)+"=")
	case !value.IsObject() && !value.IsList():
		return append(fields, url.QueryEscape(name)+"="+url.QueryEscape(value.Text()))
	}
	for _, member := range value.Members() {
		fields = appendFields(fields, name+"["+member.Name+"]", member.Value)
	}
	return fields
}

func isFlatList(value *jsonval.Value) bool {
	return value.IsList() && !slices.ContainsFunc(value.Members(), func(item jsonval.Member) bool { return item.IsObject() || item.IsList() })
}

// uses reports whether the URL has a template for an argument.
func (u *URL) uses(argument string) bool {
	is := func(part template.Part) bool {
		return part.Ref != nil && part.Ref.Root == remote.Args && slices.Equal(part.Ref.Path, []string{argument})
	}
	return slices.ContainsFunc(u.path, is) || slices.ContainsFunc(u.query, func(p parameter) bool { return slices.ContainsFunc(p.value, is) })
}

// fixes reports whether the URL has a parameter, which an agent must not be able to override.
func (u *URL) fixes(name string) bool {
	return slices.ContainsFunc(u.query, func(p parameter) bool {
		fixed, _ := url.QueryUnescape(strings.TrimSuffix(p.name, "="))
		return overrides(name, fixed)
	})
}

// bodyFixes is the same for the fields of the body, other than the one that holds name.
func (r Request) bodyFixes(name, holder string) bool {
	return slices.ContainsFunc(jsonval.Parse(r.Body).Members(), func(field jsonval.Member) bool {
		return field.Name != holder && overrides(name, field.Name)
	})
}

func overrides(name, fixed string) bool {
	base, _, _ := strings.Cut(name, "[")
	return strings.EqualFold(fixed, name) || strings.EqualFold(fixed, base)
}
