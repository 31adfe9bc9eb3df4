// Package modeltools has what a model needs besides the tools themselves:
// names that its API accepts, and the tools that replace and undo a step.
package modeltools

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Redo is the tool by which a model sends a step with replaces.
const (
	Redo            = "redo_step"
	RedoDescription = "Correct an earlier step that was wrong. It and the steps after it are undone, this call runs in its place, " +
		"and the later steps run again by themselves, with the call that failed, if any. If only your latest call was wrong and nothing was undone, just call its tool again."
	RedoSchema = `{"type":"object","properties":{` +
		`"step":{"type":"integer","description":"The number of the step to replace."},` +
		`"tool":{"type":"string","description":"The tool to call in its place, usually the same one."},` +
		`"arguments":{"type":"object","additionalProperties":true,"description":"That tool's arguments."},` +
		`"update_copies":{"type":"boolean","description":"` + UpdateCopiesDescription + `"}` +
		`},"required":["step","tool","arguments"],"additionalProperties":false}`
	// UpdateCopiesDescription is also MCP's.
	UpdateCopiesDescription = "Where a later step has an id or other value of the old result typed in, give it the new one. Without this, running again stops at such a step."
)

// Undo is the tool by which a model undoes one step.
const (
	Undo            = "undo_step"
	UndoDescription = "Take back one earlier step that is no longer wanted, and keep the steps after it. It is refused if one of those depends on it."
	UndoSchema      = `{"type":"object","properties":{"step":{"type":"integer","description":"The number of the step to take back."}},` +
		`"required":["step"],"additionalProperties":false}`
)

// maxName is the longest name that OpenAI's and Anthropic's APIs accept.
const maxName = 64

// Names returns, for each tool, a name of its own that matches [a-zA-Z0-9_-]{1,64}.
// A name that does already is kept.
func Names(tools []string) []string {
	names, uses := make([]string, len(tools)), map[string]int{Redo: 1, Undo: 1}
	for i, tool := range tools {
		names[i] = strings.Map(accepted, tool)
		uses[names[i]]++
	}
	for i, name := range names {
		if len(name) > maxName || uses[name] > 1 && name != tools[i] {
			sum := sha256.Sum256([]byte(tools[i]))
			names[i] = fmt.Sprintf("%.55s_%x", name, sum[:4])
		}
	}
	return names
}

func accepted(r rune) rune {
	if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// Find returns the tool that has a name, its own or that from Names.
func Find(tools []string, name string) (tool string, found bool) {
	for i, given := range Names(tools) {
		if given == name || tools[i] == name {
			return tools[i], true
		}
	}
	return name, false
}
