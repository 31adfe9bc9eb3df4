// Package model runs random calls from several transactions on a node and on a
// small model of the store, and requires the same answers.
package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// data maps "kv/KEY" to a value, "parents/ID" to a note, and "children/ID" to a parent's id.
type data map[string]string

// deleted is the value of a write that deletes.
const deleted = ""

func (d data) with(writes data) data {
	d = maps.Clone(d)
	maps.Copy(d, writes)
	maps.DeleteFunc(d, func(_, value string) bool { return value == deleted })
	return d
}

// operation is a step, in a form that both the node and the model can run.
type operation struct{ verb, table, id, value string }

func randomOperation(random *rand.Rand) operation {
	op := operation{
		verb:  []string{"put", "put", "put", "insert", "insert", "get", "delete", "delete", "list"}[random.IntN(9)],
		table: []string{"kv", "parents", "children"}[random.IntN(3)],
		id:    fmt.Sprint("id", random.IntN(3)),
		value: fmt.Sprint("v", random.Uint32()),
	}
	if op.table == "children" {
		op.value = fmt.Sprint("id", random.IntN(3))
	} else if op.table == "kv" && op.verb == "insert" {
		op.verb = "put"
	}
	return op
}

func (op operation) step() *pb.Step {
	references := "null"
	if op.table == "children" {
		references = `{"value":"parents"}`
	}
	switch {
	case op.table == "kv" && op.verb == "put":
		return rig.Put(op.id, op.value)
	case op.table == "kv" && op.verb == "list":
		return rig.Step("kv.list", "{}")
	case op.table == "kv":
		return rig.Step("kv."+op.verb, `{"key":%q}`, op.id)
	case op.verb == "list":
		return rig.Step("record.list", `{"table":%q}`, op.table)
	case op.verb == "get" || op.verb == "delete":
		return rig.Step("record."+op.verb, `{"table":%q,"id":%q}`, op.table, op.id)
	}
	return rig.Step("record."+strings.Replace(op.verb, "put", "update", 1),
		`{"table":%q,"id":%q,"fields":{"value":%q},"references":%s}`, op.table, op.id, op.value, references)
}

// answer puts the node's reply into the form that run returns.
func (op operation) answer(reply *pb.ExecuteStepResponse) string {
	output := gjson.Parse(reply.OutputJson)
	switch {
	case reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS:
		return reply.ErrorCategory
	case op.verb == "delete":
		return output.Get("deleted").String()
	case op.verb != "list":
		return output.Get("value").String()
	}
	var rows []string
	for _, item := range output.Get("items").Array() {
		rows = append(rows, op.table+"/"+item.Get("key").String()+item.Get("id").String()+"="+item.Get("value").String())
	}
	return strings.Join(rows, " ")
}

// run is what the operation answers and writes. writes is nil if it fails.
func (op operation) run(d data) (answer string, writes data) {
	key := op.table + "/" + op.id
	value, exists := d[key]
	var rows []string
	referenced := false
	for _, other := range slices.Sorted(maps.Keys(d)) {
		if strings.HasPrefix(other, op.table+"/") {
			rows = append(rows, other+"="+d[other])
		}
		referenced = referenced || op.table == "parents" && strings.HasPrefix(other, "children/") && d[other] == op.id
	}
	switch {
	case op.verb == "list":
		return strings.Join(rows, " "), data{}
	case op.verb == "delete" && !exists:
		return "false", data{}
	case op.verb == "delete" && referenced:
		return "foreign_key_violation", nil
	case op.verb == "delete":
		return "true", data{key: deleted}
	case op.verb == "insert" && exists:
		return "unique_violation", nil
	case !exists && (op.verb == "get" || op.verb == "put" && op.table != "kv"):
		return "missing_record", nil
	case op.verb == "get":
		return value, data{}
	case op.table == "children" && d["parents/"+op.value] == "":
		return "foreign_key_violation", nil
	}
	return op.value, data{key: op.value}
}

// uses reports whether the operation reads, looks for, lists or writes a key.
func (op operation) uses(key string) bool {
	linked := op.table == "children" && (op.verb == "put" || op.verb == "insert") && key == "parents/"+op.value
	return linked || key == op.table+"/"+op.id || op.verb == "list" && strings.HasPrefix(key, op.table+"/")
}

// mayUse is uses, and also the rows among which a deletion looks for references.
func (op operation) mayUse(key string) bool {
	return op.uses(key) || op.verb == "delete" && op.table == "parents" && strings.HasPrefix(key, "children/")
}

// ranStep is a step that stands.
type ranStep struct {
	operation
	answer string
	writes data
	// commits is how many there had been when it ran.
	commits int
}

type model struct {
	committed data
	// history has each commit's writes.
	history []data
}

// seenBy is the latest commit under a transaction's own writes.
func (m *model) seenBy(steps []ranStep) data {
	seen := m.committed
	for _, step := range steps {
		seen = seen.with(step.writes)
	}
	return seen
}

// overtaken reports whether a commit changed something after a step had used it.
func (m *model) overtaken(steps []ranStep, uses func(operation, string) bool) bool {
	for _, step := range steps {
		for _, writes := range m.history[step.commits:] {
			for key := range writes {
				if uses(step.operation, key) {
					return true
				}
			}
		}
	}
	return false
}

// commit runs the steps again, alone and now. If each answers as it did, the history is serializable in commit order.
func (m *model) commit(steps []ranStep) error {
	all := data{}
	for i, step := range steps {
		answer, writes := step.run(m.committed)
		if answer != step.answer {
			return fmt.Errorf("not serializable: step %d, %v, answered %q, and at its commit would answer %q", i+1, step.operation, step.answer, answer)
		}
		m.committed = m.committed.with(writes)
		maps.Copy(all, writes)
	}
	m.history = append(m.history, all)
	return nil
}
