package builtin_test

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/tools/builtin"
)

// A program's own tools cannot have these names.
func ExampleNames() {
	fmt.Println(builtin.Names())
	// Output: [kv.put kv.get kv.delete kv.add kv.list record.insert record.get record.update record.delete record.list fs.write fs.read fs.edit fs.delete fs.move fs.list fs.search fs.capture effect.stage lock.take]
}
