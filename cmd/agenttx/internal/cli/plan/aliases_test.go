package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stepWith(arguments string) string { return "- {tool_name: t, arguments: " + arguments + "}\n" }

func TestAliasesCannotFillTheMemory(t *testing.T) {
	list := func(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]" }
	first := func(value string) string { return "steps:\n" + stepWith("&shared {v: &v "+value+"}") }
	long, escapes := strings.Repeat("x", 120_000), `"`+strings.Repeat(`\0`, 60_000)+`"`
	merges := "steps:\n" + stepWith("&m0 {a: 1}")
	for i := range 40 {
		merges += stepWith(fmt.Sprintf("&m%d {<<: [*m%d, *m%[2]d]}", i+1, i))
	}
	for name, text := range map[string]string{
		"long scalar":  first(long) + stepWith("{v: "+list("*v", 550)+"}"),
		"long key":     first("{? "+long+" : 1}") + stepWith("{v: "+list("*v", 550)+"}"),
		"deep":         first(long) + stepWith(strings.Repeat("{v: ", 90)+list("*v", 550)+strings.Repeat("}", 90)),
		"escapes":      first(escapes) + stepWith("{v: "+list("*v", 1100)+"}"),
		"many escapes": first(escapes) + strings.Repeat(stepWith("{v: [*v, *v, *v, *v]}"), 270),
		"many steps":   first(long) + strings.Repeat(stepWith("*shared"), 550) + "- {}",
		"many values":  first(list("{}", 40_000)) + stepWith("{v: "+list("*v", 25)+"}"),
		"merge keys":   merges,
	} {
		runtime.GC()
		_, err := read(t, "p.yaml", text)
		assert.Error(t, err, name)
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		require.Less(t, int(memory.HeapSys>>20), 250, "%s: the heap's largest size, in MiB", name)
	}
}

func TestManyStepsMayShareArguments(t *testing.T) {
	text := strings.Repeat("x", 10_000)
	plan, err := read(t, "p.yaml", "steps:\n"+stepWith("&shared {v: "+text+"}")+strings.Repeat(stepWith("{<<: *shared, n: 1}"), 2000))
	require.NoError(t, err)
	assert.Equal(t, `{"n":1,"v":"`+text+`"}`, string(plan.Steps[2000].Arguments))
}

func TestADigestIsThatOfTheWholePlan(t *testing.T) {
	plan, err := read(t, "p.yaml", "agent_id: a\nmetadata: {k: v}\npolicy: {max_local_depth: 1}\nsteps:\n"+stepWith("&a {v: <}")+stepWith("*a"))
	require.NoError(t, err)
	whole, err := json.Marshal(plan)
	require.NoError(t, err)
	sum := sha256.Sum256(append(whole, '\n'))
	digest, err := plan.digest()
	require.NoError(t, err)
	assert.Equal(t, hex.EncodeToString(sum[:16]), digest, "transactions that an earlier release began hold it")
}
