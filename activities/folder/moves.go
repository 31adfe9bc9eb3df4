package folder

import (
	"os"
	"path/filepath"
	"time"
)

// followMoves keeps a renamed file's contents hidden, and marks the files that may have come from a place which is not captured.
// Those are the ones that are older than the command or, if something that was left out has vanished, all new ones.
func (w *work) followMoves(c *Changes, scope Scope, vanished bool) {
	ignored := map[Hash]bool{}
	for _, edit := range c.Edits {
		if edit.Before.Kind == File {
			ignored[edit.Before.Hash] = ignored[edit.Before.Hash] || edit.Before.Ignored
		}
	}
	arrived := map[Hash][]int{}
	for i, edit := range c.Edits {
		wasIgnored, known := ignored[edit.After.Hash]
		c.Edits[i].After.Ignored = edit.After.Ignored || wasIgnored
		if !known && edit.After.Kind == File && (vanished && edit.Before.Kind == Absent || scope.All && w.isOlder(edit.Path, scope.Began)) {
			arrived[edit.After.Hash] = append(arrived[edit.After.Hash], i)
		}
	}
	if len(arrived) > 0 && scope.All {
		// A copy of a file that stays, as cp -p makes, is not the only one.
		w.tree.top.each(".", func(name string, e *entry) {
			if e.Kind == File && arrived[e.Hash] != nil {
				if _, edited := c.Find(name); !edited {
					delete(arrived, e.Hash)
				}
			}
		})
	}
	for _, places := range arrived {
		for _, i := range places {
			c.Edits[i].Arrived = true
		}
	}
}

// isOlder reports that a file's contents were last written before a time. A move leaves that as it is.
func (w *work) isOlder(name string, than time.Time) bool {
	info, err := os.Lstat(filepath.Join(w.tree.root, name))
	return err == nil && info.ModTime().Before(than.Add(-tickOf(info.ModTime().UnixNano())))
}
