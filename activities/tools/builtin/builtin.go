// Package builtin holds the tools that every node has: keys and records in the
// node's store, files in a sandbox, and staged effects.
//
// The tools rely on their caller to check Tool.Schema first, and to drop the
// store writes of a step that was refused.
package builtin

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// Set is the built-in tools.
type Set struct {
	// Keeper must be set before a step moves, captures or deletes more than a file.
	Keeper *folder.Keeper
	// fsRoot is the sandbox of a transaction that has no root of its own.
	fsRoot string
	tools  []*tools.Tool
	// changing is held from looking at a file until it is replaced. It also
	// keeps one step's undo from removing a folder that another is about to fill.
	changing sync.Mutex
}

// Open makes the folder fsRoot if it is missing.
func Open(fsRoot string) (*Set, error) {
	if err := os.MkdirAll(fsRoot, 0o700); err != nil {
		return nil, fmt.Errorf("make the sandbox: %w", err)
	}
	set := &Set{fsRoot: fsRoot}
	set.tools = set.all()
	for _, tool := range set.tools {
		tool.Schema = tools.MustSchema(string(tool.Schema.JSON))
	}
	return set, set.in("", func(*sandbox) error { return nil })
}

// Root is the folder of a transaction that has this root, or none.
func (s *Set) Root(root string) string { return cmp.Or(root, s.fsRoot) }

// in opens a root anew for each use, since a repository may be deleted and cloned again.
func (s *Set) in(root string, use func(*sandbox) error) error {
	opened, err := os.OpenRoot(s.Root(root))
	if err != nil {
		return fmt.Errorf("open the sandbox: %w", err)
	}
	defer opened.Close()
	return use(&sandbox{root: opened})
}

// Tools returns every built-in tool.
func (s *Set) Tools() []*tools.Tool { return slices.Clone(s.tools) }

// Names lists the built-in tools, in the order of Set.Tools.
func Names() []string {
	var names []string
	for _, tool := range new(Set).all() {
		names = append(names, tool.Name)
	}
	return names
}

func (s *Set) all() []*tools.Tool {
	return slices.Concat(kvTools(), recordTools(), s.fileTools(), []*tools.Tool{effectTool(), lockTool()})
}
