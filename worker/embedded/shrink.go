package embedded

import (
	"context"
	"fmt"
)

// Shrink gives the disk back the room that deleted workflows had. SQLite would only keep it for new ones.
func (s *Server) Shrink(ctx context.Context) error {
	for ctx.Err() == nil {
		if more, err := s.db.shrink(); err != nil {
			return fmt.Errorf("shrink %s: %w", s.db.file, err)
		} else if !more {
			break
		}
	}
	return nil
}

// shrink does a short piece of that, since the services wait meanwhile.
func (db *database) shrink() (more bool, err error) {
	const (
		// In pages of 4 KiB. A little is left free, since a busy server soon fills it again.
		worthwhile, piece, quickToCopy = 256, 1024, 16 << 10
		incremental                    = 2
	)
	var pages, free, mode int
	err = db.pool.QueryRow("SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum").Scan(&pages, &free, &mode)
	switch {
	case err != nil || free < max(worthwhile, pages/10):
		return false, err
	case mode == incremental:
		_, err = db.pool.Exec(fmt.Sprintf("PRAGMA incremental_vacuum(%d); PRAGMA wal_checkpoint(TRUNCATE)", piece))
		return err == nil, err
	case pages-free < quickToCopy:
		// A file that was made without that mode can take it on only by being written anew.
		_, err = db.pool.Exec("PRAGMA auto_vacuum=incremental; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	}
	return false, err
}
