package cli

import "github.com/spf13/cobra"

func transactionCommands() []*cobra.Command { return nil }
