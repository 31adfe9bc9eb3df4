package httptool

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
	"github.com/agenttx-go/agenttx/internal/template"
)

// URL is a URL template whose scheme and host are fixed.
type URL struct {
	origin url.URL
	// service is what hints call the host.
	service string
	path    []template.Part
	query   []parameter
}

// parameter is one name=value of a query. Its plain text is already escaped.
type parameter struct {
	// name includes the "=", if there is one.
	name  string
	value []template.Part
}

var wholeOrigin = lazy.Regexp(`^([^/?#]*//[^/?#]*)([/?#].*)$`)

// ParseURL reads a URL template. Its errors never quote the URL.
func ParseURL(text string, secrets *remote.Secrets) (*URL, error) {
	parts := template.Parse(strings.TrimSpace(text), remote.Roots...)
	origin, rest, err := cutOrigin(parts, secrets)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(origin)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" {
		return nil, errors.New("the url must start with http:// or https:// and a valid host")
	}
	u := &URL{origin: *parsed, service: serviceName(parsed.Host, parts)}
	for _, part := range rest {
		if part.Ref != nil {
			if n := len(u.query); n > 0 && !strings.HasSuffix(u.query[n-1].name, "=") {
				return nil, fmt.Errorf("%s stands in the name of a query parameter; write name=%[1]s", part.Ref)
			}
			u.add(part)
			continue
		}
		if strings.Contains(part.Text, "#") {
			return nil, errors.New(`what follows "#" in a url is never sent; remove it, or write %23`)
		}
		if _, err := url.PathUnescape(part.Text); err != nil {
			return nil, errors.New(`a "%" in the url starts no escape; write %25`)
		}
		u.addText(escapeUnless(part.Text, func(b byte) bool { return b > ' ' && b < 0x7f && !strings.ContainsRune("\"<>\\^`{|}", rune(b)) }))
	}
	return u, nil
}

// serviceName is the host if the template spells it out, and otherwise names the first variable in it.
func serviceName(host string, parts []template.Part) string {
	for i, part := range parts {
		if strings.Contains(part.Text, host) {
			return host
		}
		if part.Ref != nil && !beforeAtSign(parts[i+1:]) {
			return "the service at " + part.Ref.String()
		}
	}
	return "the service"
}

// cutOrigin expands the ${env…} in the scheme and host, which may bring a path of their own.
func cutOrigin(parts []template.Part, secrets *remote.Secrets) (origin string, rest []template.Part, err error) {
	scope := remote.NewScope(tools.Call{}, secrets)
	for i, part := range parts {
		if part.Ref != nil && part.Ref.Root != remote.Env {
			return "", nil, fmt.Errorf(`%s would choose the url's scheme or host, where only ${env.NAME} may stand; put a "/" before it`, part.Ref)
		}
		text, err := scope.Text(parts[i : i+1])
		if err != nil {
			return "", nil, err
		}
		rest = slices.Clone(parts[i+1:])
		if part.Ref != nil {
			text = strings.TrimSpace(text)
			if strings.Contains(origin, "//") && beforeAtSign(rest) {
				text = escape(text)
			} else if len(rest) > 0 && strings.HasPrefix(rest[0].Text, "/") {
				text = strings.TrimSuffix(text, "/")
			}
		}
		origin += text
		if m := wholeOrigin().FindStringSubmatch(origin); m != nil {
			return m[1], slices.Insert(rest, 0, template.Part{Text: m[2]}), nil
		}
	}
	return origin, nil, nil
}

// beforeAtSign reports whether a user name or password comes just before rest.
func beforeAtSign(rest []template.Part) bool {
	for _, part := range rest {
		if i := strings.IndexAny(part.Text, "@/?"); i >= 0 {
			return part.Text[i] == '@'
		}
	}
	return false
}

func (u *URL) add(part template.Part) {
	if len(u.query) == 0 {
		u.path = append(u.path, part)
	} else if last := &u.query[len(u.query)-1]; part != (template.Part{}) {
		last.value = append(last.value, part)
	}
}

func (u *URL) addText(text string) {
	separator := "&"
	if len(u.query) == 0 {
		separator = "?"
	}
	text, query, found := strings.Cut(text, separator)
	u.add(template.Part{Text: text})
	if !found {
		return
	}
	for pair := range strings.SplitSeq(query, "&") {
		_, value, _ := strings.Cut(pair, "=")
		u.query = append(u.query, parameter{name: strings.TrimSuffix(pair, value)})
		u.add(template.Part{Text: value})
	}
}

// has reports whether the URL uses an argument, or fixes a parameter of that
// name, which an agent must not be able to override.
func (u *URL) has(argument string) bool {
	uses := func(part template.Part) bool {
		return part.Ref != nil && part.Ref.Root == remote.Args && slices.Equal(part.Ref.Path, []string{argument})
	}
	base, _, _ := strings.Cut(argument, "[")
	return slices.ContainsFunc(u.path, uses) || slices.ContainsFunc(u.query, func(p parameter) bool {
		name, _ := url.QueryUnescape(strings.TrimSuffix(p.name, "="))
		return strings.EqualFold(name, argument) || strings.EqualFold(name, base) || slices.ContainsFunc(p.value, uses)
	})
}

// resolve returns the URL up to its query, and the query's escaped name=value pairs.
func (u *URL) resolve(scope *remote.Scope, optionalQuery bool) (address string, query []string, err error) {
	path, err := join(scope, u.path, checkPathValue)
	if err != nil {
		return "", nil, err
	}
	for _, p := range u.query {
		if p.name == "" || (optionalQuery && scope.Absent(p.value)) {
			continue
		}
		value, err := join(scope, p.value, func(*jsonval.Value) string { return "" })
		if err != nil {
			return "", nil, err
		}
		query = append(query, p.name+value)
	}
	return u.origin.String() + path, query, nil
}

func join(scope *remote.Scope, parts []template.Part, fault func(*jsonval.Value) string) (string, error) {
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
		if why := fault(value); why != "" {
			return "", &remote.ValueError{Ref: *part.Ref, Why: why}
		}
		out.WriteString(escape(value.Text()))
	}
	return out.String(), nil
}

// checkPathValue refuses what would name another resource, even when escaped.
func checkPathValue(value *jsonval.Value) string {
	if value.IsNull() || value.IsObject() || value.IsList() {
		return "goes into a URL's path, so it must be a string or a number"
	}
	if text := value.Text(); text == "" || text == "." || text == ".." {
		return `goes into a URL's path, so it cannot be empty, "." or ".."`
	}
	return ""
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
