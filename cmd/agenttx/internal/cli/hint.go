package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/textfile"
)

func newHint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hint",
		Short: "Turn the error on standard input into the hint that an agent would get",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errNoError
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			explainer, err := loadExplainer(cmd)
			if err != nil {
				return err
			}
			failure, err := readError(cmd.InOrStdin())
			if err != nil {
				return err
			}
			hint, text := explainer.Explain(failure), &report.Text{}
			text.Linef("%s", hint.Text)
			return show(cmd, hint, text)
		},
	}
	cmd.Flags().String("config", "", "`path` of a settings file that names the tools file")
	cmd.Flags().String("tools-file", "", "`path` of a tools file whose hint rules come first")
	addJSONFlag(cmd)
	return cmd
}

var errNoError = errors.New("hint reads an error on standard input, as in: agenttx hint < error.txt")

func loadExplainer(cmd *cobra.Command) (*hints.Explainer, error) {
	settings, err := config.Load(cmd.Flags())
	var rules []hints.Rule
	if err == nil && settings.ToolsFile != "" {
		rules, err = toolsfile.HintRules(settings.ToolsFile)
	}
	if err != nil {
		return nil, err
	}
	return hints.NewExplainer(rules...)
}

func readError(in io.Reader) (string, error) {
	const limit = 8 << 20
	raw, err := io.ReadAll(io.LimitReader(in, limit+1))
	if err != nil {
		return "", err
	} else if len(raw) > limit {
		return "", fmt.Errorf("the error is longer than the limit of %d MiB", limit>>20)
	}
	// PowerShell saves an error as UTF-16. One with stray bytes still gets its hint.
	if decoded, err := textfile.Decode(raw); err == nil {
		raw = decoded
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(raw), "\ufeff"))
	if text == "" {
		return "", errNoError
	}
	return text, nil
}
