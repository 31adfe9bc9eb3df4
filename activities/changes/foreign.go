package changes

import (
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
)

// LeftBefore is a file as the steps before a given one have left it, if any has written it.
func LeftBefore(tx *store.Tx, step uint32, resource string) (_ builtin.File, written bool) {
	writer := trace.FileWriter(tx, step, resource)
	if writer == 0 {
		return builtin.File{}, false
	}
	_, became, _ := versionsOf(tx.ActionOf(tx.At(writer)))
	return became, true
}

// Mixed reports that somebody else wrote a file between two of the steps that made this change.
func (c Change) Mixed(tx *store.Tx) bool {
	resource := c.Action.Resource
	for step := c.Step; ; step = trace.FileWriter(tx, step, resource) {
		left, written := LeftBefore(tx, step, resource)
		if !written {
			return false
		}
		if was, _, _ := versionsOf(tx.ActionOf(tx.At(step))); !(Value{was.Exists, was.Contents}).equal(Value{left.Exists, left.Contents}) {
			return true
		}
	}
}
