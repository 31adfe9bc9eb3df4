package toolsfile

import (
	"cmp"
	"net/http"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/httptool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// requests are the HTTP actions of one tool or channel, as far as they have been read.
type requests struct {
	byPhase map[tools.Phase]*httptool.Request
	// auth, which stands at authNode, is for those that have none of their own.
	auth     *httptool.OAuth2
	authNode *yaml.Node
}

func (p *parser) requests(auth *yaml.Node) *requests {
	return &requests{byPhase: map[tools.Phase]*httptool.Request{}, auth: p.auth(auth), authNode: auth}
}

// answers says what templates call the output and the headers of an action.
var answers = map[tools.Phase]struct{ output, headers string }{
	tools.PhaseBefore: {remote.Before, remote.BeforeHeaders},
	tools.PhaseDo:     {remote.Result, remote.ResultHeaders},
}

// limit bans the headers of actions that have none.
func (r *requests) limit(at site) site {
	for phase, roots := range answers {
		if r.byPhase[phase] == nil && at.banned[roots.headers] == "" {
			at = at.without("only an http "+string(phase)+" has headers", roots.headers)
		}
	}
	return at
}

// connect tells each request what the templates at the later sites need of its answer.
func (p *parser) connect(r *requests, later ...site) {
	if r.authNode != nil && len(r.byPhase) == 0 {
		p.Fail(r.authNode, `"auth" is only for http`)
	}
	for phase, roots := range answers {
		if r.byPhase[phase] == nil {
			continue
		}
		needs := r.byPhase[phase].Needs
		needs.Root = roots.output
		for _, at := range later {
			needs.Paths = append(needs.Paths, at.used[roots.output]...)
			for _, path := range at.used[roots.headers] {
				needs.Headers = append(needs.Headers, remote.HeaderName(path))
			}
		}
		for _, request := range r.byPhase {
			needs.Text = needs.Text || request.SendsText(roots.output)
		}
		if needs.Text && phase == tools.PhaseBefore {
			needs.Headers = append(needs.Headers, "content-type") // for its charset
		}
		slices.Sort(needs.Headers)
		needs.Headers = slices.Compact(needs.Headers)
	}
}

func (p *parser) http(n *yaml.Node, r role, outcomes remote.Outcomes) tools.Action {
	f := p.Fields(n, "http", "method", "url", "headers", "body", "encoding", "auth")
	p.Require(n, "http", f, "url")
	request := httptool.Request{
		Method: p.Choice(f["method"], "method", http.MethodGet, http.MethodHead, http.MethodPost,
			http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions),
		Body: p.document(f["body"], r.site),
		Encoding: httptool.Encoding(p.Choice(f["encoding"], "encoding",
			string(httptool.JSON), string(httptool.Form), string(httptool.Text), string(httptool.Base64))),
		Auth:       cmp.Or(p.auth(f["auth"]), r.requests.auth),
		Idempotent: r.tool.Idempotent,
		Reads:      r.tool.Kind == tools.ReadOnly || r.phase == tools.PhaseBefore,
		Needs:      &httptool.Needs{},
		Outcomes:   outcomes,
		Secrets:    p.secrets,
	}
	if r.phase == tools.PhaseUndo {
		r.tool.UndoSendsKey = request.Idempotent
	}
	if request.Method == "" && request.Reads {
		request.Method = http.MethodGet
	} else if request.Method == "" {
		request.Method = http.MethodPost
	}
	request.Headers = p.headers(f["headers"], func(value *yaml.Node, name string) string {
		if name == "Authorization" && request.Auth != nil {
			p.Fail(value, `"auth" sets the Authorization header; keep one of the two`)
		}
		if name == "Host" {
			return p.template(value, name, settingSite())
		}
		// A key in a header names the request, and not what it is about.
		keys := r.site.used[remote.Key]
		text := p.template(value, name, r.site)
		if len(r.site.used[remote.Key]) > len(keys) {
			r.site.used[remote.Key] = keys
			r.site.keyHeaders[name] = true
		}
		return text
	})
	// A channel's payload can be a string, but a step's arguments cannot.
	if raw := request.Encoding == httptool.Text || request.Encoding == httptool.Base64; raw && request.Body == nil && r.phase != "" {
		p.Fail(f["encoding"], `the encoding %s needs a "body", such as "${args.content}"`, request.Encoding)
	}
	request.URL = p.url(f["url"], r)
	r.requests.byPhase[r.phase] = &request
	return httptool.New(request)
}

func (p *parser) url(n *yaml.Node, r role) (parsed *httptool.URL) {
	before := p.Mistakes()
	text := p.template(n, "url", r.site)
	if text == "" || p.Mistakes() > before {
		return nil
	}
	var err error
	if do := r.requests.byPhase[tools.PhaseDo]; do != nil && do.URL != nil {
		parsed, err = httptool.ParseUndoURL(text, p.secrets, do)
	} else {
		parsed, err = httptool.ParseURL(text, p.secrets)
	}
	if err != nil {
		p.Fail(n, "%v", err)
	}
	return parsed
}

func (p *parser) headers(n *yaml.Node, read func(value *yaml.Node, name string) string) map[string]string {
	headers := map[string]string{}
	for _, header := range p.Pairs(n, "headers") {
		name := http.CanonicalHeaderKey(header.Key.Value)
		if _, repeated := headers[name]; repeated {
			p.Fail(header.Key, "the header %s is given twice", name)
		} else if !httpguts.ValidHeaderFieldName(name) {
			p.Fail(header.Key, "%q cannot be the name of a header", name)
		}
		headers[name] = read(header.Value, name)
	}
	return headers
}
