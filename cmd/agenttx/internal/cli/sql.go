package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/postgres"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config/toolsfile"
)

func newSQL() *cobra.Command {
	cmd := &cobra.Command{Use: "sql", Short: "Prepare a database for agents' statements", Args: unknownCommand}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(newSQLSetup())
	return cmd
}

func newSQLSetup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup DATABASE --tools-file FILE",
		Short: "Install the capture of rows in a database, or take it out",
	}
	file := cmd.Flags().String("tools-file", "", "the tools `FILE` that names the database")
	role := cmd.Flags().String("role", "", "the `ROLE` that the node connects as, if not that of the URL")
	onlyPrint := cmd.Flags().Bool("print", false, "print the SQL and the grants, and change nothing")
	remove := cmd.Flags().Bool("remove", false, "take it all out; what was captured can then no longer be undone")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || *file == "" {
			return errors.New("name one database and its tools file, as in: agenttx sql setup shop --tools-file tools.yaml")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		database, err := toolsfile.Database(*file, args[0])
		if err != nil {
			return err
		}
		defer database.Engine.Close()
		engine, isPostgres := database.Engine.(*postgres.Database)
		text := &report.Text{}
		switch {
		case *onlyPrint && *remove:
			_, err = fmt.Fprint(cmd.OutOrStdout(), database.Engine.Dialect().Remove)
		case *remove:
			if err = database.Engine.Remove(cmd.Context()); err == nil {
				text.Linef("%s has nothing of agenttx's any more.", args[0])
			}
		case !isPostgres:
			text.Linef("-- %s is a SQLite database, which needs no set-up.", args[0])
		case *onlyPrint:
			_, err = fmt.Fprint(cmd.OutOrStdout(), engine.SetupFor(*role).Script())
		default:
			err = install(cmd.Context(), engine.SetupFor(*role), text)
		}
		fmt.Fprint(cmd.OutOrStdout(), text)
		if err != nil {
			return errors.New(database.Secrets.Mask(err.Error()))
		}
		return nil
	}
	return cmd
}

func install(ctx context.Context, setup postgres.Setup, text *report.Text) error {
	done, err := setup.Install(ctx)
	if err != nil {
		return fmt.Errorf("%w\nRun it with the URL of the tables' owner and --role, or give that owner what --print shows", err)
	}
	text.Linef("Tables with capture: %d. Run this again when there are new ones.", done.Captured)
	if len(done.Skipped) > 0 {
		text.Linef("These belong to another role, so a statement that changes them is refused: %s.", strings.Join(done.Skipped, ", "))
	}
	if !done.MayUndo {
		return fmt.Errorf("no statement can run until a superuser has run: %s", setup.Grant())
	}
	return nil
}
