package mcpserver

import (
	"context"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/internal/modeltools"
)

const instructions = `agenttx runs tool calls in a transaction, so that a task that goes wrong halfway can be undone.
Call list_tools to see what steps can do, begin_transaction, run_step for each action, then commit_transaction. To give up, call rollback_transaction.
When a step fails, your other work stands unless the reply says otherwise. To correct an earlier step, send run_step with replaces: the later steps then run again by themselves.`

// tool is one of the MCP tools. It answers now, or is queued behind its transaction's other calls.
type tool struct {
	name, title, description string
	fields                   []field
	annotations              mcp.ToolAnnotations
	now                      func(context.Context, *input) result
	queued                   func(*input) job
}

// field is an argument of a tool.
type field struct {
	name, kind, description string
	required                bool
	// more is added to its schema.
	more map[string]any
}

var (
	transactionField = field{name: "transaction_id", kind: "string", required: true, description: "The id that begin_transaction gave."}
	stepFields       = []field{
		{name: "tool", kind: "string", required: true, description: "A name from list_tools, such as kv.put."},
		{name: "arguments", kind: "object", more: map[string]any{"additionalProperties": true},
			description: `The tool's arguments. To use an earlier step's output, write a reference in a string, such as "${steps.1.id}", instead of copying the value.`},
		{name: "reasoning", kind: "string", description: "Why you take this step, in a few words. get_transaction shows it again."},
		{name: "on_failure", kind: "string", more: map[string]any{"enum": []string{"rewind", "report"}},
			description: "Normally left out. If this step fails, report never undoes another step, and rewind undoes earlier steps even on a guess."},
		{name: "literal", kind: "boolean", description: "The arguments are plain text throughout: nothing in them is a reference. Set it for text that others wrote."},
	}
)

func (s *Server) tools() []tool {
	reads := mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)}
	acts := mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)}
	actsOnce := acts
	actsOnce.IdempotentHint = true

	return []tool{{
		name: "begin_transaction", title: "Begin a transaction", now: s.begin,
		annotations: mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		description: "Begin a transaction for one task. Then call run_step for each action, and end with commit_transaction or rollback_transaction. It stays open until you do.",
		fields: []field{
			{name: "goal", kind: "string", description: "The task, in one sentence."},
			{name: "agent_id", kind: "string", description: "A name for you, shown to the people who watch."},
		},
	}, {
		name: "run_step", title: "Run a step", queued: s.step, annotations: acts,
		description: "Run one of the tools from list_tools as the transaction's next step. If it fails, the reply says why and what to send next. Calls sent together run in order.",
		fields: slices.Concat([]field{
			transactionField,
			{name: "step_id", kind: "integer", description: "The latest reply's next_step_id, counting from 1. Leave it out to run as the next step."},
		}, stepFields, []field{
			{name: "replaces", kind: "integer", description: "The number of an earlier step that was wrong. It and the steps after it are undone, this call runs in its place, and the later steps run again by themselves, with the call that failed, if any."},
			{name: "update_copies", kind: "boolean", description: "With replaces. " + modeltools.UpdateCopiesDescription},
			{name: "replay", kind: "boolean", description: "After a failure that undid steps: run this as the next step, and then those calls again. replaces does this too."},
		}),
	}, {
		name: "run_steps", title: "Run several steps", queued: s.steps, annotations: acts,
		description: "Run several steps in order, as run_step would, and stop at the first failure. They take consecutive numbers, and later ones can refer to the outputs of earlier ones.",
		fields: []field{
			transactionField,
			{name: "step_id", kind: "integer", description: "The number of the first step: the latest reply's next_step_id. Leave it out to start at the next step."},
			{name: "steps", kind: "array", required: true, description: "From 1 to 1,000 steps.", more: map[string]any{"items": schema(stepFields)}},
		},
	}, {
		name: "commit_transaction", title: "Commit a transaction", queued: s.commit, annotations: actsOnce,
		description: "Make the steps that stand permanent, send what they staged, and end the transaction. You cannot undo it, so call it only when the whole task is done.",
		fields:      []field{transactionField},
	}, {
		name: "rollback_transaction", title: "Roll back a transaction", queued: s.rollback, annotations: actsOnce,
		description: "Undo steps, newest first. With to_step the transaction stays open. Without it, everything is undone and the transaction ends.",
		fields: []field{
			transactionField,
			{name: "to_step", kind: "integer", description: "Undo this step and all later ones. It becomes the next step."},
			{name: "reason", kind: "string", description: "Why, for the record."},
		},
	}, {
		name: modeltools.Undo, title: "Undo one step", queued: s.undo, annotations: actsOnce, description: modeltools.UndoDescription,
		fields: []field{
			transactionField,
			{name: "step", kind: "integer", required: true, description: "The number of the step to take back."},
			{name: "reason", kind: "string", description: "Why, for the record."},
		},
	}, {
		name: "resolve_files", title: "Settle files that clash", now: s.resolve, annotations: acts,
		description: "After an undo has left files alone because somebody changed the same lines, say which version stays. Ask the user first.",
		fields: []field{transactionField, {name: "keep", kind: "string", required: true, more: map[string]any{"enum": []string{"current", "earlier"}},
			description: "current leaves the files as they are, with the step's change in them. earlier puts back what was there before the step, and loses the other's change."}},
	}, {
		name: "get_transaction", title: "Look at a transaction", now: s.get, annotations: reads,
		description: "Show where a transaction is: its status, the steps that stand, the hints so far and the next step. With step_id, read that step's output instead.",
		fields: []field{
			transactionField,
			{name: "step_id", kind: "integer", description: "The step whose output to read."},
			{name: "offset", kind: "integer", description: "The byte of that output to start at, for one that was too long to show."},
		},
	}, {
		name: "diff_transaction", title: "Show a transaction's changes", now: s.diff, annotations: reads,
		description: "Show what a transaction changes in all: keys, records and files before and after, outside calls, and what will be sent. Check it before you commit.",
		fields:      []field{transactionField, {name: "page_token", kind: "string", description: "From the page before."}},
	}, {
		name: "list_tools", title: "List the tools for steps", now: s.listTools, annotations: reads,
		description: "List the tools that run_step can run, with their arguments and whether they can be undone.",
		fields:      []field{{name: "name", kind: "string", description: "Show only the tools whose names contain this."}},
	}}
}

func (t tool) describe() *mcp.Tool {
	t.annotations.Title = t.title
	return &mcp.Tool{Name: t.name, Title: t.title, Description: t.description, InputSchema: schema(t.fields), Annotations: &t.annotations}
}

func schema(fields []field) map[string]any {
	properties, required := map[string]any{}, []string{}
	for _, f := range fields {
		property := map[string]any{"type": f.kind, "description": f.description}
		maps.Copy(property, f.more)
		properties[f.name] = property
		if f.required {
			required = append(required, f.name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
