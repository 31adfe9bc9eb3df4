// Package plan reads plan files, and runs them on a node.
package plan

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

const (
	maxFileBytes = 128 << 20
	// digestKey is the metadata entry by which a transaction remembers its plan.
	digestKey = "plan_digest"
)

// Plan has the form of the workflow's start input.
type Plan txn.Start

// Read reads a YAML or JSON plan. Its error lists each mistake as "path:line: cause".
func Read(path string) (*Plan, error) {
	size := 0
	if info, err := os.Stat(path); err == nil {
		size = int(min(info.Size(), maxFileBytes+1))
	}
	if size > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileBytes>>20)
	}
	// A long plan has many steps to share arguments between.
	r := reader{&yamltree.Reader{Path: path, OddNumbersAsText: true, MaxAliasBytes: 64 * (1<<20 + size)}}
	root, err := r.Root("the plan")
	if err != nil {
		return nil, err
	}
	root = cmp.Or(root, &yaml.Node{Kind: yaml.MappingNode, Line: 1})
	fields := r.Fields(root, "the plan", "agent_id", "metadata", "policy", "steps", "commit")
	plan := &Plan{
		AgentID:  r.Text(fields["agent_id"], "agent_id"),
		Metadata: r.metadata(fields["metadata"]),
		Policy:   r.policy(fields["policy"]),
		Commit:   r.Flag(fields["commit"], "commit"),
	}
	r.check(fields["agent_id"], txn.Start{AgentID: plan.AgentID}.Check())
	steps := r.List(fields["steps"], "steps")
	if len(steps) > txn.MaxSteps {
		r.Fail(steps[txn.MaxSteps], "a plan has at most %d steps", txn.MaxSteps)
		return nil, r.Err()
	}
	for _, step := range steps {
		plan.Steps = append(plan.Steps, r.step(step))
	}
	if len(steps) == 0 && r.Mistakes() == 0 {
		r.Fail(root, `the plan has no "steps"`)
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	return plan, nil
}

type reader struct{ *yamltree.Reader }

func (r reader) check(at *yaml.Node, err error) {
	if err != nil {
		r.Fail(at, "%v", err)
	}
}

func (r reader) metadata(n *yaml.Node) map[string]string {
	metadata := map[string]string{}
	for _, entry := range r.Pairs(n, "metadata") {
		metadata[entry.Key.Value] = r.Text(entry.Value, "a value in metadata")
		if entry.Key.Value == digestKey {
			r.Fail(entry.Key, "%s is set by agenttx; choose another name", digestKey)
		}
	}
	if len(metadata) >= txn.MaxMetadata {
		r.Fail(n, "metadata has %d entries, and a plan's limit is %d", len(metadata), txn.MaxMetadata-1)
	} else {
		r.check(n, txn.Start{Metadata: metadata}.Check())
	}
	return metadata
}

func (r reader) policy(n *yaml.Node) txn.Policy {
	fields := r.Fields(n, "the policy", "max_local_depth", "max_global_resets", "replay_budget_factor", "idle_timeout_secs", "on_failure", "approval")
	whole := func(name string, most int) *uint32 {
		if fields[name] == nil {
			return nil
		}
		return new(uint32(r.Number(fields[name], name, 0, most)))
	}
	before := r.Mistakes()
	policy := txn.Policy{
		MaxLocalDepth:   whole("max_local_depth", 16),
		MaxGlobalResets: whole("max_global_resets", 16),
		IdleTimeoutSecs: whole("idle_timeout_secs", math.MaxInt32),
		OnFailure:       r.onFailure(fields),
		Approval:        r.Flag(fields["approval"], "approval"),
	}
	if at := fields["replay_budget_factor"]; at != nil {
		factor, err := strconv.ParseFloat(at.Value, 64)
		policy.ReplayBudgetFactor = &factor
		if err != nil {
			r.Fail(at, "replay_budget_factor must be a number, such as 2.5")
		} else if r.Mistakes() == before {
			r.check(at, txn.Start{Policy: policy}.Check())
		}
	}
	return policy
}

func (r reader) onFailure(fields yamltree.Fields) string {
	return r.Choice(fields["on_failure"], "on_failure", txn.OnFailureRewind, txn.OnFailureReport)
}

func (r reader) step(n *yaml.Node) txn.Step {
	before := r.Mistakes()
	fields := r.Fields(n, "a step", "tool_name", "arguments", "raw_context", "on_failure", "literal")
	step := txn.Step{
		Tool:      r.Text(fields["tool_name"], "tool_name"),
		Arguments: json.RawMessage("{}"),
		Context:   r.Text(fields["raw_context"], "raw_context"),
		OnFailure: r.onFailure(fields),
		Literal:   r.Flag(fields["literal"], "literal"),
	}
	if arguments := fields["arguments"]; arguments != nil {
		step.Arguments = r.JSON(arguments, nil)
		if arguments.Kind != yaml.MappingNode {
			r.Fail(arguments, "arguments must be a mapping of names to values")
		}
	}
	if r.Mistakes() == before {
		r.check(n, (&txn.Call{Step: step}).Check(txn.OneStep))
	}
	return step
}

// digest stands for all that the plan says, except whether to commit. It is the
// hash of the plan's JSON, written a step at a time since aliases can make that large.
func (p Plan) digest() (string, error) {
	steps := p.Steps
	p.Commit, p.Steps = false, []txn.Step{{}}
	frame, err := json.Marshal(p)
	placeholder, _ := json.Marshal(p.Steps) // it is empty
	before, after, _ := bytes.Cut(frame, placeholder)
	hash := sha256.New()
	hash.Write(append(slices.Clip(before), '['))
	for i, step := range steps {
		if i > 0 {
			hash.Write([]byte(","))
		}
		text, stepErr := json.Marshal(step)
		err = cmp.Or(err, stepErr)
		hash.Write(text)
	}
	hash.Write(slices.Concat([]byte("]"), after, []byte("\n")))
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}
