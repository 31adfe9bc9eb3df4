package builtin

import (
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// lockTool does nothing but take its lock, as any tool's is taken.
func lockTool() *tools.Tool {
	return &tools.Tool{
		Name: "lock.take", Kind: tools.ReadOnly, Locks: []string{"${args.name}"},
		Description: "Wait until no other transaction has the lock with this name, and keep it until this one ends. " +
			"Take it before you read what it guards, and take several in alphabetical order.",
		Schema: schema(`"name"`, `"name":{"type":"string","minLength":1}`),
		Do:     handler(func(r request) ([]byte, error) { return jsonval.Object("name", r.arg("name").Raw()), nil }),
	}
}
