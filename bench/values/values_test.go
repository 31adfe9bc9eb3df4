// Package values measures what each stage of a step costs, without Temporal,
// on a small value and on 200 KB in three shapes:
//
//	go test -run '^$' -bench . ./bench/values
package values

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const large = 200_000

func items(format string) string {
	var text strings.Builder
	for i := 0; text.Len() < large; i++ {
		fmt.Fprintf(&text, format+",", i)
	}
	return strings.TrimSuffix(text.String(), ",")
}

// eachShape runs a benchmark on the arguments of a kv.put, which are also its output.
func eachShape(b *testing.B, run func(b *testing.B, args string)) {
	for _, shape := range [][2]string{
		{"small", `7`},
		{"string", `"` + strings.Repeat("x", large) + `"`},
		{"object", `{` + items(`"field_%d":"some text"`) + `}`},
		{"list", `[` + items(`%d`) + `]`},
	} {
		b.Run(shape[0], func(b *testing.B) {
			b.ReportAllocs()
			run(b, `{"key":"order-1","value":`+shape[1]+`}`)
		})
	}
}

func openStore(b *testing.B) *store.Store {
	s, err := store.Open(store.Options{Dir: b.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	return s
}

// inTransaction measures a change to a transaction that has some small steps.
func inTransaction(b *testing.B, steps uint32, change func(*store.Tx)) {
	s := openStore(b)
	require.NoError(b, s.Upsert("t", func(tx *store.Tx, _ bool) error {
		for step := uint32(1); step <= steps; step++ {
			entry := &record.Entry{Step: step, Call: &record.Call{Arguments: `{}`}, Output: fmt.Sprintf(`{"key":"order-%d"}`, step)}
			tx.AppendStep(entry, tx.NewView())
			trace.Index(tx, entry)
		}
		return nil
	}))
	for b.Loop() {
		// A view drops its writes, so every round starts from the same store.
		require.NoError(b, s.View("t", func(tx *store.Tx) error { change(tx); return nil }))
	}
}

func kvPut(b *testing.B) *tools.Tool {
	set, err := builtin.Open(b.TempDir())
	require.NoError(b, err)
	return set.Tools()[0]
}

func BenchmarkLimits(b *testing.B) {
	eachShape(b, func(b *testing.B, args string) {
		for b.Loop() {
			if _, repeats := jsonval.Parse(args).RepeatedName(); repeats || jsonval.TooDeep(args) {
				b.Fatal("refused")
			}
		}
	})
}

func BenchmarkResolve(b *testing.B) {
	eachShape(b, func(b *testing.B, args string) {
		args = strings.Replace(args, "order-1", "${steps.1.key}", 1)
		inTransaction(b, 1, func(tx *store.Tx) {
			if _, err := trace.Resolve(tx, 2, jsonval.Parse(args), 0); err != nil {
				b.Fatal(err)
			}
		})
	})
}

func BenchmarkSchema(b *testing.B) {
	eachShape(b, func(b *testing.B, args string) {
		schema, text := kvPut(b).Schema, []byte(args)
		for b.Loop() {
			if hint := schema.Check(text); hint != nil {
				b.Fatal(hint)
			}
		}
	})
}

type discard struct{ tools.Data }

func (discard) Put(string, []byte) {}

func BenchmarkPut(b *testing.B) {
	eachShape(b, func(b *testing.B, args string) {
		put, call := kvPut(b).Do, tools.Call{Args: []byte(args), Data: discard{}}
		for b.Loop() {
			if result := put.Run(b.Context(), call); result.Outcome != tools.OK {
				b.Fatal(result.Error)
			}
		}
	})
}

func BenchmarkIndex(b *testing.B) {
	for _, step := range []uint32{50, 1000} {
		b.Run(fmt.Sprint("step ", step), func(b *testing.B) {
			eachShape(b, func(b *testing.B, args string) {
				entry := &record.Entry{Id: step + 1, Step: step + 1, Call: &record.Call{Tool: "kv.put", Arguments: args}, Output: args}
				inTransaction(b, step, func(tx *store.Tx) { trace.Index(tx, entry) })
			})
		})
	}
}

// BenchmarkBatch is what 100 small kv.put steps ask of the store and the index.
func BenchmarkBatch(b *testing.B) {
	s := openStore(b)
	for id := 0; b.Loop(); id++ {
		require.NoError(b, s.Upsert(fmt.Sprint("t", id), func(tx *store.Tx, _ bool) error {
			for step := range uint32(100) {
				key, view := fmt.Sprint(tx.Header.Id, "/step-", step), tx.NewView()
				args := `{"key":"` + key + `","value":7}`
				entry := &record.Entry{Step: step + 1, Call: &record.Call{Tool: "kv.put", Arguments: args}, Output: args}
				view.Put(key, []byte("7"))
				tx.AppendStep(entry, view)
				trace.Index(tx, entry)
			}
			return nil
		}))
	}
}

// BenchmarkBlame traces a copied value through 1,000 steps to the first.
func BenchmarkBlame(b *testing.B) {
	failed := &record.Entry{Step: 1001, Call: &record.Call{Arguments: `{"key":"order-1"}`}, Failure: &agenttxv1.Failure{Key: "key"}}
	inTransaction(b, 1000, func(tx *store.Tx) {
		if cause := trace.Blame(tx, failed).Step; cause != 1 {
			b.Fatal(cause)
		}
	})
}

func BenchmarkRemoteAnswer(b *testing.B) {
	eachShape(b, func(b *testing.B, args string) {
		secrets, answer := &remote.Secrets{}, remote.Answer{Status: 200, Body: []byte(args)}
		secrets.Add("TOKEN", "Zq7wKx9T0pS3cretValue", "Authorization")
		for b.Loop() {
			if result := secrets.Clean(remote.Outcomes{}.Judge(answer, tools.Done(nil))); result.Outcome != tools.OK {
				b.Fatal(result.Error)
			}
		}
	})
}

func BenchmarkOpenBuiltins(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		set, err := builtin.Open(dir)
		require.NoError(b, err)
		require.Len(b, builtin.Names(), len(set.Tools()))
	}
}
