package plan

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func read(t *testing.T, name, text string) (*Plan, error) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Read(path)
}

var values = map[string]string{
	"9007199254740993": "9007199254740993", "123456789012345678901234567890": "123456789012345678901234567890",
	"1.10": "1.10", "1e400": "1e400", "-0": "-0", "True": "true", "~": "null", `"12"`: `"12"`, "!!str 12": `"12"`,
	"0755": `"0755"`, "08": `"08"`, "0x1F": `"0x1F"`, "1_000": `"1_000"`, "+4930123": `"+4930123"`, ".inf": `".inf"`,
	"2030-01-31": `"2030-01-31"`, "12:30": `"12:30"`, "NO": `"NO"`, "{b: 1, a: [<&>]}": `{"b":1,"a":["<&>"]}`,
}

func TestValuesKeepTheirText(t *testing.T) {
	for typed, want := range values {
		plan, err := read(t, "p.yaml", "\ufeffsteps:\r\n- tool_name: t\r\n  arguments:\r\n    v: "+typed+"\r\n")
		require.NoError(t, err, typed)
		assert.Equal(t, `{"v":`+want+`}`, string(plan.Steps[0].Arguments))
	}
}

func TestAPlanIsTheWorkflowsStartInput(t *testing.T) {
	const text = `{"agent_id": "a", "metadata": {"k": "v"}, "commit": true,
	"policy": {"max_local_depth": 0, "max_global_resets": 3, "replay_budget_factor": 2.5, "idle_timeout_secs": 0, "on_failure": "report"},
	"steps": [{"tool_name": "t", "raw_context": "\ud83d\ude00\/` + "\u0085 \x7f" + `", "on_failure": "rewind",
	"arguments": {"n":9007199254740993,"s":["1","null","<<",null,true],"<<":{}}}]}`
	var want txn.Start
	require.NoError(t, txn.Decode([]byte(text), &want))
	got, err := read(t, "p.json", text)
	require.NoError(t, err)
	require.Equal(t, Plan(want), *got)
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	const step = "steps: [{tool_name: t}]\n"
	for text, want := range map[string]string{
		"":                                      `:1: the plan has no "steps"`,
		"- tool_name: t":                        `:1: the plan must be a mapping`,
		step + "comit: true":                    `:2: unknown key "comit" in the plan; did you mean "commit"?`,
		step + "commit: 1":                      `:2: commit must be true or false`,
		step + step:                             `:2: "steps" is already given on line 1`,
		step + "---\n" + step:                   `:2: a second YAML document`,
		step + "policy:\n  max_local_depth: 17": `:3: max_local_depth must be a whole number from 0 to 16`,
		step + "policy:\n  replay_budget_factor: NaN":                                        `:3: replay_budget_factor`,
		step + "metadata: {plan_digest: x}":                                                  `:2: plan_digest is set by agenttx`,
		"steps:\n- {tool_name: t, arguments: {euros: 1,50}}":                                 `:2: "50" has no value`,
		"steps:\n- tool: t":                                                                  `:2: unknown key "tool" in a step`,
		"steps:\n- arguments: {}":                                                            `:2: tool_name is missing`,
		"steps:\n- tool_name: t\n  arguments: '{}'":                                          `:3: arguments must be a mapping`,
		"steps:\n- {tool_name: t, arguments: {k: ${steps.1.k}}}":                             `:2: not valid YAML`,
		"{\"steps\": [\n{\"tool_name\": \"t\",\n\"argumnets\": {}}]}":                        `:3: unknown key "argumnets" in a step; did you mean "arguments"?`,
		"steps:\n- {tool_name: t, arguments: {k: " + strings.Repeat("x", 1<<20) + "}}":       `:2: arguments_json has`,
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 9999) + "]": `aliases expand`,
	} {
		_, err := read(t, "p.yaml", text)
		assert.ErrorContains(t, err, want)
	}
	_, err := read(t, "p.json", "{\n\"steps\": [{\"tool_name\": \"t\"},\n]}")
	assert.ErrorContains(t, err, "p.json:3: not valid JSON")
}

func FuzzRead(f *testing.F) {
	for typed := range values {
		f.Add("steps: [{tool_name: t, arguments: {v: " + typed + "}}]")
	}
	f.Add(`{"steps": [{"tool_name": "t", "arguments": {"a": [1, {}]}}], "policy": {}}`)
	f.Add("steps: [&s {tool_name: t}, {<<: *s}, *s]")
	f.Fuzz(func(t *testing.T, text string) {
		if plan, err := read(t, "p.yaml", text); err == nil {
			require.NoError(t, txn.Start(*plan).Check())
			for _, step := range plan.Steps {
				require.True(t, json.Valid(step.Arguments), "%s", step.Arguments)
			}
		}
	})
}

func TestBatchesFollowTheLimitsAndEachToolsPace(t *testing.T) {
	repeat := func(tool string, n, size int) []txn.Step {
		return slices.Repeat([]txn.Step{{Tool: tool, Arguments: make([]byte, size)}}, n)
	}
	p := pace{}
	quick := repeat("quick", 5000, 2)
	require.Len(t, p.next(quick), 1)
	p.learn(p.next(quick), 10*time.Millisecond)
	require.Len(t, p.next(quick), 100)
	p.learn(p.next(quick), 10*time.Millisecond)
	require.Len(t, p.next(quick), txn.MaxBatchSteps)

	large := p.next(repeat("quick", 20, txn.MaxArgumentsBytes))
	require.Len(t, large, 7)
	require.Less(t, proto.Size(&pb.ExecuteStepsRequest{Steps: large}), txn.MaxRequestBytes)

	slow := repeat("slow", 50, 2)
	mixed := p.next(slices.Concat(quick[:900], slow))
	require.Len(t, mixed, 901)
	p.learn(mixed, 2*time.Second)
	require.Len(t, p.next(slow), 1)
}
