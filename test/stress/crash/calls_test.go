package crash

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// call is a step that an agent sent.
type call struct {
	*pb.Step
	// tag is unique to the call, and is the value that it writes or sends.
	tag string
	// name is its key, path or channel.
	name string
	// output is what the agent was last told of it.
	output string
}

const originalContents, othersLabel = "written before the transaction", "somebody else's"

var outsideTools = []string{"hold", "book", "charge", "order", "print", needsApproval, idempotent, undoneByKey, plain, irreversible}

func (a *agent) originalFile() string { return a.id + ".txt" }

func (a *agent) sharedField() string { return a.id + ".shared" }

func (a *agent) newTag() string {
	a.tags++
	return fmt.Sprint(a.id, "#", a.tags)
}

func pick[T any](a *agent, choices ...T) T { return choices[a.random.IntN(len(choices))] }

// invent makes a random call. Keys and files are the agent's own, so that it can predict every read.
func (a *agent) invent() call {
	c := call{tag: a.newTag()}
	key := fmt.Sprint(a.id, "/", a.random.IntN(4))
	file := pick(a, a.originalFile(), a.id+"/a.txt", a.id+"/deep/b.txt")
	switch roll := a.random.IntN(100); {
	case roll < 20:
		c.name, c.Step = key, rig.Put(key, c.tag)
	case roll < 24:
		c.name, c.Step = key, rig.Step("kv.delete", `{"key":%q}`, key)
	case roll < 30:
		c.Step = rig.Step("kv.list", `{"prefix":%q}`, a.id+"/")
	case roll < 42:
		c.name, c.Step = file, rig.Write(file, c.tag)
	case roll < 45:
		c.name, c.Step = file, rig.Step("fs.delete", `{"path":%q}`, file)
	case roll < 48:
		c.name, c.Step = file, rig.Step("fs.read", `{"path":%q}`, file)
	case roll < 66:
		c.name = pick(a, "outbox", "outbox", "webhook", "pager")
		// Every transaction uses the same keys.
		c.Step = rig.Step("effect.stage", `{"channel":%q,"payload":{"tag":%q},"idempotency_key":"key-%d"}`, c.name, c.tag, a.tags)
	case roll < 67:
		c.Step = rig.Call("print", c.tag)
	case roll < 71:
		c.name, c.Step = a.id, rig.Step("label", `{"field":%q,"tag":%q}`, a.id, c.tag)
	case roll < 90:
		c.Step = rig.Call(pick(a, "hold", "book", "charge", "charge", "order"), c.tag)
	default:
		// It fails once and blames an earlier put, if there is one.
		item := "none"
		if put := slices.IndexFunc(a.standing(), func(c call) bool { return c.ToolName == "kv.put" }); put >= 0 {
			item = fmt.Sprintf("${steps.%d.value}", put+1)
		}
		c.Step = rig.Step("check", `{"tag":%q,"item":%q}`, c.tag, item)
	}
	return c
}

// inventWrite makes a call that the node can always undo by itself, and that needs no earlier step.
func (a *agent) inventWrite() call {
	for {
		c := a.invent()
		if slices.Contains([]string{"kv.put", "kv.delete", "fs.write", "effect.stage", "hold", "charge"}, c.ToolName) {
			return c
		}
	}
}

// world is what a list of steps leaves behind.
type world struct {
	keys map[string]string
	// files has folders too, with a slash after their names.
	files map[string]string
	// effects are tags by channel, in order.
	effects map[string][]string
	label   string
}

func (a *agent) worldAfter(steps []call) world {
	w := world{map[string]string{}, map[string]string{a.originalFile(): originalContents}, map[string][]string{}, ""}
	for _, c := range steps {
		switch c.ToolName {
		case "kv.put":
			w.keys[c.name] = c.tag
		case "kv.delete":
			delete(w.keys, c.name)
		case "fs.write":
			w.files[c.name] = c.tag
			for dir := path.Dir(c.name); dir != "."; dir = path.Dir(dir) {
				w.files[dir+"/"] = ""
			}
		case "fs.delete":
			delete(w.files, c.name)
		case "label":
			if c.name == a.id {
				w.label = c.tag
			}
		case "effect.stage":
			w.effects[c.name] = append(w.effects[c.name], c.tag)
		}
	}
	return w
}

// checkSuccess compares a read with the steps before it.
func (a *agent) checkSuccess(step uint32) error {
	c, before := a.calls[step-1], a.worldAfter(a.calls[:step-1])
	switch {
	case c.ToolName == "kv.list" && c.name == "":
		listed := map[string]string{}
		for _, item := range gjson.Get(c.output, "items").Array() {
			listed[item.Get("key").String()] = item.Get("value").String()
		}
		if !maps.Equal(listed, before.keys) {
			return fmt.Errorf("step %d listed %v, and the steps that stand wrote %v", step, listed, before.keys)
		}
	case c.ToolName == "fs.read" && gjson.Get(c.output, "contents").String() != before.files[c.name]:
		return fmt.Errorf("step %d read %s, and the file should have %q", step, c.output, before.files[c.name])
	}
	return nil
}

// checkFailure allows only the service's tools to fail, and a read of a file that should be missing.
func (a *agent) checkFailure(step uint32) error {
	c := a.calls[step-1]
	_, exists := a.worldAfter(a.calls[:step-1]).files[c.name]
	if strings.Contains(c.ToolName, ".") && (c.ToolName != "fs.read" || exists) {
		return fmt.Errorf("step %d (%s) should not have failed", step, c.ToolName)
	}
	return nil
}
