// Command agenttx runs a node, and talks to one.
package main

import (
	"os"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli"
)

func main() { os.Exit(cli.Main()) }
