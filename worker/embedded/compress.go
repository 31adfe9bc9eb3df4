package embedded

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
)

// compressed is added to the encoding of a row that is.
const compressed = "+zstd"

// dictionary is text that most rows have. Stored rows need it as it is, so it never changes.
const dictionary = "\n\x16\n\x08encoding\x12\x0bbinary/null\x12\x10AgentTransaction\x1a\x0b\n\x07agenttx\x10\x01/request\x12\x04wake" +
	"emptyUuid\n\x08BuildIds\x12T\n\x13\n\x04type\x12\x0bKeywordList\x12%[\"unversioned\",\"unversioned:agenttx\"]" +
	"temporal-go\x0fLocalActivity\x12\x04data\x12\x06result" +
	`{"transaction_id":"","status":"COMMITTED","ROLLED_BACK","next_step_id":0,"constraints":[],"global_resets":0,"last_step_reply":` +
	`{"status":"STEP_STATUS_SUCCESS", "output_json":"{\"key\":\"value\"}", "clean_hint":"", "rollback_to_step":0, "step_id":1, ` +
	`"strategy":"ROLLBACK_STRATEGY_NONE", "next_step_id":2, "constraints":[], "context_reset":false, "abort_reason":"", ` +
	`"rollback_latency_ms":0, "compensation_errors":[], "error_category":"", "error":"", "cause_step":0, "message":"", "replayed":[], ` +
	`"replay_stopped":"", "undone":[], "reported":false, "interrupted":false, "replay_offer":"", "cause_is_guess":false, "repeated":false},"refused_signals":[]}` +
	`{"ActivityID":"1","ActivityType":"begin","commit","ReplayTime":"T00:00:00.000000000Z","Attempt":1,"Backoff":0}` +
	`{"version":1,"store":"","heard":1,"step":{"step_id":1,"tool_name":"kv.put","arguments":{"key":"","value":""},"output":{}},` +
	`"due":{"op":"admit","op":"record","position":1,"name":"","summary":"step 1"},"idle_ms":900000,"ending":true,"final":` +
	"\n\x16\n\x08encoding\x12\njson/plain\x12"

type codec struct {
	*zstd.Encoder
	*zstd.Decoder
}

var rowCodec = sync.OnceValue(func() codec {
	// They fail only for bad options.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(1, []byte(dictionary)),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(64<<10), zstd.WithEncoderCRC(false))
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderDictRaw(1, []byte(dictionary)), zstd.WithDecoderConcurrency(1))
	return codec{encoder, decoder}
})

// compress is for histories and workflows' states, which are most of the database. Only the writer uses it, for nearly all writes.
func compress(data *[]byte, encoding *string) {
	const worthwhile = 256
	if len(*data) >= worthwhile {
		*data, *encoding = rowCodec().EncodeAll(*data, nil), *encoding+compressed
	}
}

func expand(data *[]byte, encoding *string) (err error) {
	if plain, found := strings.CutSuffix(*encoding, compressed); found {
		*encoding = plain
		if *data, err = rowCodec().DecodeAll(*data, nil); err != nil {
			return fmt.Errorf("expand a stored row: %w", err)
		}
	}
	return nil
}

func (s sharedTx) InsertIntoHistoryNode(ctx context.Context, row *sqlplugin.HistoryNodeRow) (sql.Result, error) {
	compress(&row.Data, &row.DataEncoding)
	return s.TableCRUD.InsertIntoHistoryNode(ctx, row)
}

func (s sharedTx) InsertIntoExecutions(ctx context.Context, row *sqlplugin.ExecutionsRow) (sql.Result, error) {
	compress(&row.Data, &row.DataEncoding)
	return s.TableCRUD.InsertIntoExecutions(ctx, row)
}

func (s sharedTx) UpdateExecutions(ctx context.Context, row *sqlplugin.ExecutionsRow) (sql.Result, error) {
	compress(&row.Data, &row.DataEncoding)
	return s.TableCRUD.UpdateExecutions(ctx, row)
}

// expanding is a database that reads compressed rows.
type expanding struct{ sqlplugin.DB }

func (db expanding) RangeSelectFromHistoryNode(ctx context.Context, filter sqlplugin.HistoryNodeSelectFilter) ([]sqlplugin.HistoryNodeRow, error) {
	rows, err := db.DB.RangeSelectFromHistoryNode(ctx, filter)
	for i := 0; err == nil && i < len(rows); i++ {
		err = expand(&rows[i].Data, &rows[i].DataEncoding)
	}
	return rows, err
}

func (db expanding) SelectFromExecutions(ctx context.Context, filter sqlplugin.ExecutionsFilter) (*sqlplugin.ExecutionsRow, error) {
	row, err := db.DB.SelectFromExecutions(ctx, filter)
	if err != nil {
		return nil, err
	}
	return row, expand(&row.Data, &row.DataEncoding)
}
