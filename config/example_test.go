package config_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agenttx-go/agenttx/config"
)

// A program can take the node's flags beside its own. A flag wins over the file.
func ExampleLoad() {
	flags := pflag.NewFlagSet("shop", pflag.ExitOnError)
	config.AddFlags(flags)
	// The file has "retention: 720h" and "max-local-depth: 4".
	if err := flags.Parse([]string{"--config", "testdata/agenttx.yaml", "--max-local-depth", "1"}); err != nil {
		log.Fatal(err)
	}
	settings, err := config.Load(flags)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Retention, settings.MaxLocalDepth, settings.TaskQueue)
	// Output: 720h0m0s 1 agenttx
}

// Complete fills in the paths that follow from the data folder, and checks what was set in code.
func ExampleSettings_Complete() {
	settings := config.Default()
	settings.DataDir = filepath.Join(os.TempDir(), "shop")
	settings, err := settings.Complete()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(filepath.Base(settings.FSRoot), filepath.Base(settings.OutboxPath))

	settings.MaxGlobalResets = 17
	_, err = settings.Complete()
	fmt.Println(err)
	// Output:
	// workspace outbox.jsonl
	// setting max-global-resets: "17" is not valid: use a whole number from 0 to 16
}
