package builtin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// TestScripts runs testdata. Each line under "run" is a tool and its arguments.
// "run log" also shows what each step reads and writes.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		n := newNode(t, t.TempDir())
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			for line := range strings.Lines(d.Input) {
				tool, args, _ := strings.Cut(line, " ")
				if result := n.step(tool, args).run(); result.Outcome == tools.OK {
					fmt.Fprintf(&out, "%s\n", result.Output)
				} else {
					fmt.Fprintf(&out, "%s %s=%s %s\n", result.Hint.Category, result.Hint.Key, result.Hint.Value, result.Error)
				}
				if d.HasArg("log") {
					fmt.Fprintf(&out, "  %s\n", strings.Join(n.data.log, ", "))
				}
			}
			return out.String()
		})
	})
}

func TestLongNamesAreRefused(t *testing.T) {
	n := newNode(t, t.TempDir())
	longest := strings.Repeat("\x00", maxNameBytes)
	for _, test := range [][3]string{
		{"kv.put", `{"key":%s}`, "key"},
		{"kv.list", `{"prefix":%s}`, "prefix"},
		{"kv.list", `{"after":%s}`, "after"},
		{"record.insert", `{"table":"t","id":%s}`, "id"},
		{"record.insert", `{"table":"t","id":1,"fields":{"up":%s},"references":{"up":"t"}}`, "up"},
		{"effect.stage", `{"channel":%s}`, "channel"},
		{"effect.stage", `{"channel":"c","idempotency_key":%s}`, "idempotency_key"},
	} {
		n.refused(n.step(test[0], test[1], longest+"x").run(), "invalid_value "+test[2], "longer than 1024 bytes")
		n.ok(n.step(test[0], test[1], longest).run())
	}
	for key := range n.data.values {
		require.Less(t, len(key), 32<<10)
	}
}

func TestPagesAreBoundedAndMissNothing(t *testing.T) {
	n := newNode(t, t.TempDir())
	var want, got []string
	for i := range 260 {
		size := map[int]int{3: 100 << 10, 4: 100 << 10, 5: 100 << 10, 6: 1 << 20}[i]
		want = append(want, fmt.Sprintf("k%03d", i))
		n.ok(n.step("kv.put", `{"key":%s,"value":%s}`, want[i], strings.Repeat("x", size)).run())
	}
	for after, more := "", true; more; {
		page := n.ok(n.step("kv.list", `{"after":%s}`, after).run())
		require.Less(t, len(page.Raw()), 256<<10)
		require.LessOrEqual(t, len(page.Get("items").Members()), defaultPageItems)
		for _, item := range page.Get("items").Members() {
			got = append(got, item.Get("key").Text())
			require.Equal(t, item.Get("key").Text() == "k006", item.Get("omitted_bytes") != nil)
		}
		after, more = page.Get("next_after").Text(), page.Get("more").Raw() == "true"
	}
	require.Equal(t, want, got)
}

// The model is a map from each row to the row that it references, if any. The
// names are ones that a careless encoding of store keys would mix up.
func TestRecordsFollowAModel(t *testing.T) {
	names := rapid.Custom(func(t *rapid.T) rowName {
		return rowName{
			rapid.SampledFrom([]string{"a", "a_"}).Draw(t, "table"),
			rapid.SampledFrom([]string{"1", "1/a", `1"/a`}).Draw(t, "id"),
		}
	})
	n := newNode(t, t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		n.t, n.data.values = t, map[string][]byte{}
		model := map[rowName]rowName{}
		exists := func(name rowName) bool { _, found := model[name]; return found }
		write := func(tool string, mustExist bool) func(*rapid.T) {
			return func(t *rapid.T) {
				name, target := names.Draw(t, "row"), names.Draw(t, "target")
				allowed := exists(name) == mustExist && (target == name || exists(target))
				result := n.step(tool, `{"table":%s,"id":%s,"fields":{"to":%s},"references":{"to":%s}}`, name.table, name.id, target.id, target.table).run()
				require.Equal(t, allowed, result.Outcome == tools.OK, result.Error)
				if allowed {
					model[name] = target
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"insert": write("record.insert", false),
			"update": write("record.update", true),
			"delete": func(t *rapid.T) {
				name := names.Draw(t, "row")
				others := maps.Clone(model)
				delete(others, name)
				allowed := !slices.Contains(slices.Collect(maps.Values(others)), name)
				result := n.step("record.delete", `{"table":%s,"id":%s}`, name.table, name.id).run()
				require.Equal(t, allowed, result.Outcome == tools.OK, result.Error)
				if allowed {
					model = others
				}
			},
			"": func(t *rapid.T) {
				keys := len(model)
				for name, target := range model {
					if name != target {
						keys++
					}
				}
				require.Len(t, n.data.values, keys, "one key for each row and each reference")
			},
		})
	})
}

func FuzzID(f *testing.F) {
	for _, seed := range []string{"1", "-0.0", "1.50", "12E+3", "1e-1024", "1e99999999999999999999", "0e5000", `"1.0"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) {
			return
		}
		value := jsonval.Parse(text)
		id, err := argument{"id", value}.asID()
		if err != nil || !value.IsNumber() {
			return
		}
		require.Regexp(t, `^(0|-?(0\.\d*[1-9]|[1-9]\d*(\.\d*[1-9])?))$`, id)
		again, err := argument{"id", jsonval.Parse(id)}.asID()
		require.NoError(t, err)
		require.Equal(t, id, again)
	})
}
