package toolsfile

import (
	"context"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/template"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// approval reads true, false, or the schema of the calls that need it.
func (p *parser) approval(tool *tools.Tool, owner *yaml.Node, f yamltree.Fields) {
	n, given := f["approval"]
	var err error
	switch {
	case !given:
		return
	case n == nil:
		p.Fail(owner, "approval is empty: write true, false or a JSON Schema")
	case n.Kind == yaml.MappingNode:
		if tool.Approval, err = tools.NewApproval(p.JSON(n, nil)); err != nil {
			p.Fail(n, "approval: %v", err)
		}
	case p.Flag(n, "approval, unless it is a JSON Schema,"):
		tool.Approval = tools.Always
	}
	if tool.Approval != nil && tool.Kind == tools.ReadOnly {
		p.Fail(n, "a read-only tool cannot wait for approval, since the agent needs its answer")
	}
}

// announcer is the channel that tells of a transaction which awaits approval, with its payload made from the facts.
func (p *parser) announcer(n *yaml.Node) *tools.Tool {
	if n == nil {
		return nil
	}
	f := p.Fields(n, "approvals", "channel", "payload")
	p.Require(n, "approvals", f, "channel")
	name := p.Text(f["channel"], "channel")
	channel := p.file.Channels[name]
	if channel == nil {
		if name != "" {
			p.Fail(f["channel"], "there is no channel %q; %s", name, spelling.Suggest(name, slices.Sorted(maps.Keys(p.file.Channels))))
		}
		return nil
	} else if f["payload"] == nil {
		return channel
	}
	facts := []string{"transaction_id", "agent_id", "goal", "link"}
	at := actionSite(tools.PhaseDo, false).without("only ${args…} may stand here", remote.Env, remote.Key, remote.UndoKey)
	payload := jsonval.Parse(p.document(f["payload"], at))
	for _, path := range at.used[remote.Args] {
		if len(path) != 1 || !slices.Contains(facts, path[0]) {
			p.Fail(f["payload"], "the payload can use only ${args.transaction_id}, ${args.agent_id}, ${args.goal} and ${args.link}")
		}
	}
	announcer := *channel
	announcer.Do = tools.ActionFunc(func(ctx context.Context, call tools.Call) tools.Result {
		args := jsonval.Parse(call.Args)
		resolver := template.Resolver{Roots: []string{remote.Args}, Lookup: func(ref template.Ref) *jsonval.Value { return args.Get(ref.Path...) }}
		var err error
		if call.Args, err = resolver.JSON(payload); err != nil {
			return tools.Refuse(hints.New(hints.InvalidValue, "", "", err.Error()))
		}
		return channel.Do.Run(ctx, call)
	})
	return &announcer
}
