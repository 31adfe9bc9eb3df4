// Package builtin holds the tools that every node has: keys and records in the
// node's store, files in a sandbox, and staged effects.
//
// The tools rely on their caller to check Tool.Schema first, and to drop the
// store writes of a step that was refused.
package builtin

import (
	"fmt"
	"os"
	"slices"

	"github.com/agenttx-go/agenttx/activities/tools"
)

// Set is the built-in tools, bound to one sandbox.
type Set struct {
	box   *sandbox
	tools []*tools.Tool
}

// Open makes the folder fsRoot if it is missing, and confines the fs tools to it.
func Open(fsRoot string) (*Set, error) {
	if err := os.MkdirAll(fsRoot, 0o700); err != nil {
		return nil, fmt.Errorf("make the sandbox: %w", err)
	}
	root, err := os.OpenRoot(fsRoot)
	if err != nil {
		return nil, fmt.Errorf("open the sandbox: %w", err)
	}
	set := &Set{box: &sandbox{root: root}}
	set.tools = all(set.box)
	for _, tool := range set.tools {
		tool.Schema = tools.MustSchema(string(tool.Schema.JSON))
	}
	return set, nil
}

// Tools returns every built-in tool.
func (s *Set) Tools() []*tools.Tool { return slices.Clone(s.tools) }

// Close releases the sandbox.
func (s *Set) Close() error { return s.box.root.Close() }

// Names lists the built-in tools, in the order of Set.Tools.
func Names() []string {
	var names []string
	for _, tool := range all(nil) {
		names = append(names, tool.Name)
	}
	return names
}

func all(box *sandbox) []*tools.Tool {
	return slices.Concat(kvTools(), recordTools(), fileTools(box), []*tools.Tool{effectTool(), lockTool()})
}
