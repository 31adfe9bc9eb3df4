package worker

import (
	"context"
	"errors"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// standing takes a transaction that cannot be read for one at work, so that nothing of it is given up.
func (n *Node) standing(id string) sqltool.Standing {
	standing := sqltool.Working
	err := n.store.View(id, func(tx *store.Tx) error {
		switch header := tx.Header; {
		case header.Purged && !beingReverted(tx):
			standing = sqltool.Forgotten
		case header.Closed || header.Outcome == txn.Committed:
			standing = sqltool.Ended
		case tx.Idle():
			standing = sqltool.Idle
		}
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return sqltool.Forgotten
	}
	return standing
}

func beingReverted(tx *store.Tx) bool {
	revert := tx.Other(tx.Header.RevertedBy)
	return revert != nil && !revert.Header.Closed
}

// tidyDatabases logs a failure only for debugging, since a database may be down for long, and each step says so.
func (n *Node) tidyDatabases() {
	ctx, cancel := context.WithTimeout(n.life, time.Minute)
	defer cancel()
	for name, database := range n.databases {
		if err := database.Tidy(ctx, time.Now().Add(-n.settings.Retention)); err != nil {
			n.logger.Debug("could not remove old captured rows", "database", name, "error", database.Secrets.Mask(err.Error()))
		}
	}
}

func (n *Node) tidyFiles() error {
	return n.sessions.Toolbox.Files.Keeper.Tidy(time.Now().Add(-n.settings.Retention), func(id string) (open, kept bool) {
		standing := n.standing(id)
		return standing <= sqltool.Idle, standing != sqltool.Forgotten
	})
}
