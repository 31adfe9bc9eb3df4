package changes

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
)

// Revert applies a committed change of the store backwards in a view, or says what stands in the way.
func (c Change) Revert(committed *store.Tx, view *store.View) (conflict string) {
	key := string(c.Write.Key)
	if c.Write.Added {
		negated, wasNegative := strings.CutPrefix(string(c.Write.Value), "-")
		if !wasNegative {
			negated = "-" + negated
		}
		if !view.HasAdditionOf(committed, key) || !view.Add(key, negated) {
			return builtin.Describe(key) + " has been set or deleted since"
		}
		return ""
	}
	if now, exists := view.Get(key); !c.After.equal(Value{exists, now}) {
		return fmt.Sprintf("%s has been changed since", builtin.Describe(key))
	}
	if c.Before.Exists {
		view.Put(key, c.Before.Bytes)
	} else {
		view.Delete(key)
	}
	return builtin.Dangles(view, key, c.Before.Bytes, committed.Wrote)
}
