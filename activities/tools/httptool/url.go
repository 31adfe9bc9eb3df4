package httptool

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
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
	// link, if set, gives the start of the path.
	link *link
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
	return parseURL(template.Parse(strings.TrimSpace(text), remote.Roots...), secrets)
}

func parseURL(parts []template.Part, secrets *remote.Secrets) (*URL, error) {
	origin, rest, err := cutOrigin(parts, secrets)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(origin)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" {
		return nil, errors.New("the url must start with http:// or https:// and a valid host")
	}
	u := &URL{origin: *parsed, service: serviceName(parsed.Host, parts)}
	return u, u.addAll(rest)
}

// addAll reads what follows the host.
func (u *URL) addAll(parts []template.Part) error {
	for _, part := range parts {
		if part.Ref != nil {
			if n := len(u.query); n > 0 && !strings.HasSuffix(u.query[n-1].name, "=") {
				return fmt.Errorf("%s stands in the name of a query parameter; write name=%[1]s", part.Ref)
			}
			u.add(part)
			continue
		}
		if strings.Contains(part.Text, "#") {
			return errors.New(`what follows "#" in a url is never sent; remove it, or write %23`)
		}
		if _, err := url.PathUnescape(part.Text); err != nil {
			return errors.New(`a "%" in the url starts no escape; write %25`)
		}
		u.addText(escapeUnless(part.Text, func(b byte) bool { return b > ' ' && b < 0x7f && !strings.ContainsRune("\"<>\\^`{|}", rune(b)) }))
	}
	return nil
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
