package httptool

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// address returns the URL up to its query, and the query's escaped name=value pairs.
func (r Request) address(scope *remote.Scope) (address string, query []string, err error) {
	path, err := join(scope, r.URL.path, pathValue)
	if err != nil {
		return "", nil, err
	}
	if r.URL.link != nil {
		target, err := r.URL.follow(scope)
		if err != nil {
			return "", nil, err
		}
		start := target.EscapedPath()
		if strings.HasPrefix(path, "/") {
			start = strings.TrimSuffix(start, "/")
		}
		path = start + path
		if target.RawQuery != "" {
			query = append(query, strings.ReplaceAll(target.RawQuery, " ", "%20"))
		}
	}
	query, err = r.appendParameters(query, scope)
	return r.URL.origin.String() + path, query, err
}

// join puts each value in as write escapes it.
func join(scope *remote.Scope, parts []template.Part, write func(template.Ref, *jsonval.Value) (string, error)) (string, error) {
	var out strings.Builder
	for _, part := range parts {
		if part.Ref == nil {
			out.WriteString(part.Text)
			continue
		}
		value := scope.Lookup(*part.Ref)
		if value == nil {
			return "", &template.MissingError{Ref: *part.Ref}
		}
		text, err := write(*part.Ref, value)
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

// pathValue refuses what would name another resource, even when escaped.
func pathValue(ref template.Ref, value *jsonval.Value) (string, error) {
	if value.IsNull() || value.IsObject() || value.IsList() {
		return "", &remote.ValueError{Ref: ref, Why: "goes into a URL's path, so it must be a string or a number"}
	}
	segments, why := []string{value.Text()}, `goes into a URL's path, so it cannot be empty, "." or ".."`
	if ref.Segments {
		segments, why = strings.Split(value.Text(), "/"), `goes into a URL's path, so no part between its slashes can be empty, "." or ".."`
	}
	for i, segment := range segments {
		if segment == "" || segment == "." || segment == ".." {
			return "", &remote.ValueError{Ref: ref, Why: why}
		}
		segments[i] = escapeUnless(segment, plainInSegment)
	}
	return strings.Join(segments, "/"), nil
}

// plainInSegment is RFC 3986's pchar, but for ";", at which servlet containers
// cut a segment, and "+", which some services read as a space.
func plainInSegment(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("-._~:@!$&'()*,=", b) >= 0
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func escapeUnless(text string, keep func(byte) bool) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if keep(b) {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, "%%%02X", b)
		}
	}
	return out.String()
}
