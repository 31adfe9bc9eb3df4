package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/caller"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Toolbox is the tools and channels of a node, and its way to callers' tools.
type Toolbox struct {
	Callers *caller.Hub
	// MarkerIn, if set, returns the first of the node's markers for secrets in a text, or "".
	MarkerIn func(text string) string

	// Files is the sandbox.
	Files    *builtin.Set
	tools    []*tool
	byName   map[string]*tool
	channels map[string]*tools.Tool
	// Databases are those that the tools write, by name.
	Databases map[string]tools.Database

	// declared caches callers' tools that have a schema to compile.
	mu       sync.Mutex
	declared map[string]*tools.Tool
}

// tool is a Tool and where it is from.
type tool struct {
	*tools.Tool
	builtin bool
	// declared is set for a tool that the caller runs.
	declared *agenttxv1.Tool
}

// NewToolbox gathers the built-in tools and the user's own.
func NewToolbox(builtins, own []*tools.Tool, channels map[string]*tools.Tool) (*Toolbox, error) {
	box := &Toolbox{Callers: &caller.Hub{}, byName: map[string]*tool{}, channels: channels, Databases: map[string]tools.Database{}, declared: map[string]*tools.Tool{}}
	for i, t := range slices.Concat(builtins, own) {
		added := &tool{Tool: t, builtin: i < len(builtins)}
		switch {
		case box.byName[t.Name] != nil:
			return nil, fmt.Errorf("two tools are named %q: rename one", t.Name)
		case t.Name == "" || t.Do == nil || t.Kind == "" || t.Kind == tools.Private && !added.builtin:
			return nil, fmt.Errorf("tool %q needs a name, a do, and one of the kinds read-only, reversible, deferred and irreversible", t.Name)
		case t.Kind == tools.Reversible && t.Undo == nil:
			return nil, fmt.Errorf("tool %q is reversible and has no undo", t.Name)
		}
		if err := tools.CheckLocks(t.Locks); err != nil {
			return nil, fmt.Errorf("tool %q: %w", t.Name, err)
		}
		if t.Database != nil {
			box.Databases[t.Database.Name()] = t.Database
		}
		box.tools, box.byName[t.Name] = append(box.tools, added), added
	}
	return box, nil
}

// CheckDeclared says what is wrong with a tool that a caller declares.
func (b *Toolbox) CheckDeclared(declared *agenttxv1.Tool) error {
	if b.byName[declared.Name] != nil || declared.Name == txn.Blank {
		return fmt.Errorf("the node has a tool named %q: give the caller's another name", declared.Name)
	}
	if _, err := b.compile(declared); err != nil {
		return fmt.Errorf("tool %q: %w", declared.Name, err)
	}
	return nil
}

func (b *Toolbox) compile(declared *agenttxv1.Tool) (*tools.Tool, error) {
	const maxCached = 512
	if declared.InputSchemaJson == "" && declared.ApprovalSchemaJson == "" {
		return b.Callers.Tool(declared)
	}
	id := declared.String()
	b.mu.Lock()
	defer b.mu.Unlock()
	if cached := b.declared[id]; cached != nil {
		return cached, nil
	}
	compiled, err := b.Callers.Tool(declared)
	if err == nil {
		if len(b.declared) == maxCached {
			clear(b.declared)
		}
		b.declared[id] = compiled
	}
	return compiled, err
}

// find returns the tool that a call or a record names, or nil.
func (b *Toolbox) find(name string, declared *agenttxv1.Tool) *tool {
	if declared == nil {
		return b.byName[name]
	}
	compiled, err := b.compile(declared)
	if err != nil || b.byName[name] != nil && b.byName[name].builtin {
		return nil
	}
	return &tool{Tool: compiled, declared: declared}
}

// findIn also looks among the tools that the transaction's caller declared at the start.
func (b *Toolbox) findIn(tx *store.Tx, name string, declared *agenttxv1.Tool) *tool {
	if found := b.find(name, declared); found != nil || declared != nil {
		return found
	}
	for _, declared := range tx.Toolset().Tools {
		if declared.Name == name {
			return b.find(name, declared)
		}
	}
	return nil
}

// IsStatement reports whether a tool writes to a database.
func (b *Toolbox) IsStatement(name string) bool {
	return b.byName[name] != nil && b.byName[name].Database != nil
}

// Names are all that a transaction's steps can call.
func (b *Toolbox) Names(set *record.Toolset) []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(b.byName)), func(name string) bool { return name == builtin.Capture })
	for _, declared := range set.Tools {
		names = append(names, declared.Name)
	}
	return names
}

// List describes the node's tools and names its channels.
func (b *Toolbox) List() (listed []*agenttxv1.Tool, channels []string) {
	for _, t := range b.tools {
		if t.Name == builtin.Capture {
			continue
		}
		described := &agenttxv1.Tool{
			Name:        t.Name,
			Description: t.Description,
			Kind:        agenttxv1.ToolKind(agenttxv1.ToolKind_value["TOOL_KIND_"+strings.ToUpper(string(t.publicKind()))]),
			Idempotent:  t.Idempotent,
			TimeoutMs:   uint32(t.Timeout.Milliseconds()),
			Tries:       uint32(t.Tries),
			OnFailure:   t.OnFailure,
			UndoByKey:   t.UndoByKey,
			Locks:       t.Locks,
		}
		described.Approval = t.Approval == tools.Always
		if t.Approval != nil && !described.Approval {
			described.ApprovalSchemaJson = string(t.Approval.JSON)
		}
		if t.Schema != nil {
			described.InputSchemaJson = string(t.Schema.JSON)
		}
		listed = append(listed, described)
	}
	return listed, slices.Sorted(maps.Keys(b.channels))
}

// publicKind is how a tool looks to an agent, to whom no tool is private.
func (t *tool) publicKind() tools.Kind {
	switch {
	case t.Kind != tools.Private:
		return t.Kind
	case strings.HasSuffix(t.Name, ".get") || strings.HasSuffix(t.Name, ".list"):
		return tools.ReadOnly
	case t.Name == "effect.stage":
		return tools.Deferred
	}
	return tools.Reversible
}

func (t *tool) writesStore() bool {
	return t.Kind == tools.Private && t.publicKind() == tools.Reversible
}

// undoesExactly reports that the tool's undo itself sees whether its step has happened, and what has changed since.
func (t *tool) undoesExactly() bool { return t.builtin || t.Database != nil }

// repeatable reports whether a try with an unknown outcome may be followed by another.
func (t *tool) repeatable() bool { return t.Idempotent || t.Kind == tools.ReadOnly }

// resource names what a call overwrites, or is empty.
func (t *tool) resource(call tools.Call) string {
	switch {
	case t.Lane != nil:
		return strings.ToValidUTF8(t.Lane(call), "?")
	case t.Before != nil:
		// No file is directly under the system's root.
		return "/" + t.Name
	}
	return ""
}
