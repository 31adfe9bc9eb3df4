package embedded

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	persistencespb "go.temporal.io/server/api/persistence/v1"
	"go.temporal.io/server/common/clock"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/steady"
)

// steadyTime is the services' clock. Temporal sets no timer before the latest
// time that it has seen, so with the system's clock a step back would stop them all.
type steadyTime struct{ clock.RealTimeSource }

func (steadyTime) Now() time.Time                  { return steady.Now() }
func (steadyTime) Since(t time.Time) time.Duration { return -steady.Until(t) }

// resumeClock carries that over a restart.
func (db *database) resumeClock() error {
	var stored []byte
	var shard persistencespb.ShardInfo
	err := db.pool.QueryRow("SELECT data FROM shards").Scan(&stored)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err = errors.Join(err, proto.Unmarshal(stored, &shard)); err != nil {
		return fmt.Errorf("read when the server last ran: %w", err)
	}
	steady.Resume(shard.GetUpdateTime().AsTime())
	return nil
}
