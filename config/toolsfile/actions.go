package toolsfile

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/activitytool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/smtptool"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// role is what an action is for.
type role struct {
	tool *tools.Tool
	// phase is empty for a channel.
	phase tools.Phase
	site  site
	// requests is shared by the actions of one tool.
	requests *requests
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

func (p *parser) activity(n *yaml.Node, r role, outcomes remote.Outcomes) tools.Action {
	f := p.Fields(n, "activity", "task_queue", "name", "input", "inputs")
	p.Require(n, "activity", f, "task_queue", "name")
	at := r.site.without("Temporal keeps an activity's queue, name and input in its history; let the worker read its own environment", remote.Env)
	fixed := at.without("an activity's task_queue and name are fixed text", callRoots...)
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
	if err := txn.CheckSize("task_queue", len(activity.TaskQueue), txn.MaxTaskQueueBytes); err != nil {
		p.Fail(f["task_queue"], "%v", err)
	}
	if err := txn.CheckSize("an activity's name", len(activity.Name), txn.MaxActivityNameBytes); err != nil {
		p.Fail(f["name"], "%v", err)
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
