package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agenttx-go/agenttx/internal/spelling"
)

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return fmt.Errorf("unknown command %q; %s", args[0], spelling.Suggest(args[0], names))
}

func explainFlagError(cmd *cobra.Command, err error) error {
	// A misspelt command leaves its flags to the root, which does not know them.
	if args := cmd.Flags().Args(); !cmd.HasParent() && len(args) > 0 {
		return unknownCommand(cmd, args)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		typed, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
		if typed == "" {
			typed = unknown.GetSpecifiedName()
		}
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if name, found := spelling.Nearest(typed, names); found {
			return fmt.Errorf("%w; did you mean --%s?", err, name)
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// oneArgument requires the argument that a command's usage line names.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one argument, not %d: %s", cmd.Name(), len(args), cmd.UseLine())
	}
	return nil
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument such as %q; see %s --help", cmd.Name(), args[0], cmd.CommandPath())
	}
	return nil
}

// stepFlag is a step's number. It refuses 0, which the API takes for every step, and reads 010 as ten.
type stepFlag uint32

func (f *stepFlag) String() string { return strconv.FormatUint(uint64(*f), 10) }
func (f *stepFlag) Type() string   { return "N" }

func (f *stepFlag) Set(text string) error {
	step, err := strconv.ParseUint(text, 10, 32)
	if err != nil || step == 0 {
		return errors.New("steps are whole numbers from 1")
	}
	*f = stepFlag(step)
	return nil
}

// entriesFlag takes one entry each time. Unlike pflag's own map, it leaves commas and quotes in a value alone.
type entriesFlag map[string]string

func (f entriesFlag) String() string { return "" }
func (f entriesFlag) Type() string   { return "KEY=VALUE" }

func (f entriesFlag) Set(text string) error {
	key, value, found := strings.Cut(text, "=")
	if !found || key == "" {
		return errors.New("write an entry as KEY=VALUE")
	}
	if earlier, given := f[key]; given && earlier != value {
		return fmt.Errorf("%q is given two values, and a transaction has only one", key)
	}
	f[key] = value
	return nil
}
