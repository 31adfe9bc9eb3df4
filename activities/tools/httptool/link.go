package httptool

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/lazy"
	"github.com/agenttx-go/agenttx/internal/template"
)

// link is a header of the step's answer that says where its undo goes.
type link struct {
	header template.Ref
	// from is the step's request, to which the header may be relative.
	from *Request
}

var bareOrigin = lazy.Regexp(`^([^/?#]*//)?[^/?#]*/?$`)

// ParseUndoURL is ParseURL for the undo of do. Its URL may also start with a
// header of do's answer, or have ${result_headers.Location} right after the host.
func ParseUndoURL(text string, secrets *remote.Secrets, do *Request) (*URL, error) {
	parts := template.Parse(strings.TrimSpace(text), remote.Roots...)
	at := slices.IndexFunc(parts, func(part template.Part) bool { return part.Ref != nil && part.Ref.Root != remote.Env })
	if at < 0 || parts[at].Ref.Root != remote.ResultHeaders {
		return parseURL(parts, secrets)
	}
	host, header := do.URL, *parts[at].Ref
	if at > 0 {
		if remote.HeaderName(header.Path) != "location" || !bareOrigin().MatchString(template.Format(parts[:at], remote.Roots...)) {
			return parseURL(parts, secrets)
		}
		var err error
		if host, err = parseURL(parts[:at], secrets); err != nil {
			return nil, err
		}
	}
	u := &URL{origin: host.origin, service: host.service, link: &link{header: header, from: do}}
	return u, u.addAll(parts[at+1:])
}

// follow returns the link's target. A service must not be able to send the undo, and its credentials, elsewhere.
func (u *URL) follow(scope *remote.Scope) (*url.URL, error) {
	header, from := u.link.header, u.link.from
	value := scope.Lookup(header)
	if value.Text() == "" {
		return nil, &template.MissingError{Ref: header}
	}
	address, _, err := from.address(scope)
	if err != nil {
		return nil, err
	}
	base, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the URL is not valid") // err quotes it
	}
	switch target, err := base.Parse(value.Text()); {
	case err != nil:
		return nil, fmt.Errorf("%s is not a URL", header)
	case originOf(target) != originOf(&u.origin):
		return nil, fmt.Errorf("%s has another scheme, host or port than %s, and an undo goes nowhere else", header, u.service)
	case target.RawQuery == "" && (strings.Trim(target.Path, "/") == "" || from.Method == http.MethodPost && holds(target, base)):
		return nil, fmt.Errorf("%s names a whole collection, and not what the step made", header)
	default:
		return target, nil
	}
}

// holds reports whether inner's path is outer's, or is below it.
func holds(outer, inner *url.URL) bool {
	return strings.HasPrefix(inner.Path+"/", strings.TrimSuffix(outer.Path, "/")+"/")
}

func originOf(u *url.URL) [3]string {
	usual := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), usual)}
}
