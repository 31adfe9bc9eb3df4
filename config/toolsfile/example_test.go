package toolsfile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/agenttx-go/agenttx/config/toolsfile"
)

// A node loads the file that its settings name. Load is for programs that want the tools themselves.
func ExampleLoad() {
	file, err := toolsfile.Load(context.Background(), "testdata/airline.yaml", toolsfile.Deps{})
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	for _, tool := range file.Tools {
		fmt.Println(tool.Name, tool.Kind)
	}
	// Output:
	// flight.search read_only
	// flight.book reversible
}

// Check names each mistake with its line.
func ExampleCheck() {
	fmt.Println(toolsfile.Check("testdata/misspelt.yaml", nil))
	// Output:
	// testdata/misspelt.yaml:3: unknown key "idempotnet" in a tool; did you mean "idempotent"?
	// testdata/misspelt.yaml:5: ${reslut.id} starts with the unknown name "reslut"; did you mean "result"?
}
