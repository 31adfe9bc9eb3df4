package toolsfile

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/activitytool"
	"github.com/agenttx-go/agenttx/activities/tools/httptool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/smtptool"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// role is what an action is for.
type role struct {
	tool *tools.Tool
	// phase is empty for a channel.
	phase tools.Phase
	site  site
}

// action reads the one protocol among f, which stands at n, and its outcomes.
func (p *parser) action(n *yaml.Node, f yamltree.Fields, r role) tools.Action {
	protocols := []string{"http", "activity", "mcp"}
	if r.phase == "" {
		protocols = append(protocols, "smtp")
	}
	given := slices.DeleteFunc(slices.Clone(protocols), func(name string) bool { return f[name] == nil })
	if len(given) != 1 {
		p.Fail(n, "give exactly one of %s", strings.Join(protocols, ", "))
		return nil
	}
	outcomes := p.outcomes(f["outcomes"], given[0])
	switch spec := f[given[0]]; given[0] {
	case "http":
		return p.http(spec, r, outcomes)
	case "activity":
		return p.activity(spec, r, outcomes)
	case "mcp":
		return p.mcp(spec, r, outcomes)
	default:
		return p.smtp(spec)
	}
}

func (p *parser) outcomes(list *yaml.Node, protocol string) (outcomes remote.Outcomes) {
	if list != nil && protocol == "smtp" {
		p.Fail(list, "smtp has no outcomes: the mail server's reply code decides")
	}
	for _, n := range p.List(list, "outcomes") {
		f := p.Fields(n, "an outcome", "status", "match", "contains", "is")
		p.Require(n, "an outcome", f, "is")
		p.Pairs(f["match"], "match")
		override := remote.Override{
			Match:    p.JSON(f["match"], nil),
			Contains: p.Text(f["contains"], "contains"),
			Is:       tools.Outcome(p.Choice(f["is"], "is", string(tools.OK), string(tools.Refused), string(tools.Retry), string(tools.Unknown))),
		}
		for _, status := range p.OneOrMore(f["status"]) {
			override.Status = append(override.Status, p.Number(status, "status", 100, 599))
		}
		if override.Status != nil && protocol != "http" {
			p.Fail(f["status"], `only http has a status; use "match" or "contains"`)
		}
		if override.Status == nil && override.Match == nil && override.Contains == "" {
			p.Fail(n, `an outcome needs "status", "match" or "contains"`)
		}
		outcomes = append(outcomes, override)
	}
	return outcomes
}

func (p *parser) http(n *yaml.Node, r role, outcomes remote.Outcomes) tools.Action {
	f := p.Fields(n, "http", "method", "url", "headers", "body", "encoding")
	p.Require(n, "http", f, "url")
	request := httptool.Request{
		Method: p.Choice(f["method"], "method", http.MethodGet, http.MethodHead, http.MethodPost,
			http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions),
		Body:       p.document(f["body"], r.site),
		Form:       p.Choice(f["encoding"], "encoding", "json", "form") == "form",
		Idempotent: r.tool.Idempotent,
		Reads:      r.tool.Kind == tools.ReadOnly || r.phase == tools.PhaseBefore,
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
		if name == "Host" {
			return p.template(value, name, settingSite())
		}
		return p.template(value, name, r.site)
	})
	before := p.Mistakes()
	if text := p.template(f["url"], "url", r.site); text != "" && p.Mistakes() == before {
		var err error
		if request.URL, err = httptool.ParseURL(text, p.secrets); err != nil {
			p.Fail(f["url"], "%v", err)
		}
	}
	return httptool.New(request)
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

func (p *parser) activity(n *yaml.Node, r role, outcomes remote.Outcomes) tools.Action {
	f := p.Fields(n, "activity", "task_queue", "name", "input", "inputs")
	p.Require(n, "activity", f, "task_queue", "name")
	at := r.site.without("Temporal keeps an activity's queue, name and input in its history; let the worker read its own environment", remote.Env)
	fixed := at.without("an activity's task_queue and name are fixed text", remote.Args, remote.Result, remote.Before, remote.Key, remote.UndoKey)
	activity := activitytool.Activity{
		Client:    p.deps.Temporal,
		NodeQueue: p.deps.TaskQueue,
		TaskQueue: p.template(f["task_queue"], "task_queue", fixed),
		Name:      p.template(f["name"], "name", fixed),
		Input:     p.document(cmp.Or(f["inputs"], f["input"]), at),
		Spread:    f["inputs"] != nil,
		Outcomes:  outcomes,
		Secrets:   p.secrets,
	}
	if activity.Spread && (f["input"] != nil || f["inputs"].Kind != yaml.SequenceNode) {
		p.Fail(f["inputs"], `"inputs" is the list of an activity's parameters, in place of "input"`)
	}
	if activity.TaskQueue != "" && activity.TaskQueue == p.deps.TaskQueue {
		p.Fail(f["task_queue"], "%q is the node's own task queue; an activity's workers need another", activity.TaskQueue)
	}
	r.tool.MaxArgumentBytes = activitytool.MaxInputBytes
	p.firstActivity = cmp.Or(p.firstActivity, n)
	return activity
}

func (p *parser) smtp(n *yaml.Node) tools.Action {
	before := p.Mistakes()
	f := p.Fields(n, "smtp", "address", "from", "username", "password")
	p.Require(n, "smtp", f, "address", "from")
	action, err := smtptool.New(smtptool.Server{
		Address:  p.setting(f["address"], "address"),
		From:     p.setting(f["from"], "from"),
		Username: p.setting(f["username"], "username"),
		Password: p.setting(f["password"], "password"),
		Secrets:  p.secrets,
	})
	if err != nil && p.Mistakes() == before {
		p.Fail(n, "smtp: %v", err)
	}
	return action
}
