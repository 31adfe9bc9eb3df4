package toolsfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/mcptool"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

const draftHeader = `# A draft, from the MCP server's own list of tools.
# Those that it calls read-only are ready, if you trust it. Give each of the
# others a kind, or remove it: until then, a node refuses this file.
`

// Draft writes a tools file for an MCP server, which is given as one URL, one
// command line, or a command and its arguments. Tools that are not read-only
// are left without a kind, so the file does not load until a person has decided.
func Draft(ctx context.Context, server ...string) ([]byte, error) {
	if len(server) == 0 || strings.TrimSpace(server[0]) == "" {
		return nil, errors.New("name an MCP server: its URL, or its command and arguments")
	}
	config, entry, err := draftServer(server)
	if err != nil {
		return nil, err
	}
	connection := mcptool.NewServer(config)
	defer connection.Close()
	listings, err := connection.Tools(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask the MCP server for its tools: %w", err)
	}
	out := bytes.NewBufferString(draftHeader)
	fmt.Fprintf(out, "mcpServers:\n  %s: %s\n\ntools:\n", scalar(config.Name), entry)
	for _, tool := range listings {
		name := scalar(config.Name)
		fmt.Fprintf(out, "  - name: %s\n", scalar(config.Name+"."+tool.Name))
		if tool.Description != "" {
			fmt.Fprintf(out, "    # %s\n", comment(tool.Description))
		}
		fmt.Fprintf(out, "    do: {mcp: {server: %s, tool: %s}}\n", name, scalar(tool.Name))
		if tool.ReadOnly {
			out.WriteString("    read_only: true\n\n")
			continue
		}
		var arguments []string
		for _, property := range jsonval.Parse(tool.Schema).Get("properties").Members() {
			arguments = append(arguments, "${args."+property.Name+"}")
		}
		fmt.Fprintf(out, "    # Choose one. An undo can use %s\n", comment(strings.Join(append(arguments, "${result…}"), ", ")))
		fmt.Fprintf(out, "    # undo: {mcp: {server: %s, tool: …, arguments: {…}}}\n", name)
		out.WriteString("    # read_only: true\n    # deferred: true\n    # irreversible: true\n\n")
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

var (
	// packageName finds "memory" in @modelcontextprotocol/server-memory and in mcp-server-memory.
	packageName = regexp.MustCompile(`(?:^|/)(?:(?:mcp-server|server|mcp)-([a-z]\w*)|([a-z]\w*)-mcp)`)
	plainWord   = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	unprintable = regexp.MustCompile(`[\p{C}\p{Z}]+`)
)

// draftServer returns a server's settings, and the same as YAML.
func draftServer(server []string) (config mcptool.Config, entry string, err error) {
	config.Name = "server"
	if len(server) == 1 && isURL(server[0]) {
		config.URL = server[0]
		return config, "{url: " + scalar(config.URL) + "}", nil
	}
	if _, err := exec.LookPath(server[0]); err != nil && len(server) == 1 {
		if strings.ContainsAny(server[0], `"'`) {
			return config, "", errors.New("give the server's command and each of its arguments as separate words")
		}
		server = strings.Fields(server[0])
	}
	config.Command, config.Args = server[0], server[1:]
	var args []string
	for _, arg := range config.Args {
		args = append(args, scalar(arg))
	}
	for _, word := range server {
		if m := packageName.FindStringSubmatch(word); m != nil {
			config.Name = m[1] + m[2]
			break
		}
	}
	// Relative paths were meant from here, wherever the draft is saved.
	if config.Dir, err = filepath.Abs("."); err != nil {
		return config, "", err
	}
	return config, fmt.Sprintf("{command: %s, args: [%s], cwd: %s}", scalar(config.Command), strings.Join(args, ", "), scalar(config.Dir)), nil
}

func scalar(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text) // Go's escapes are YAML's too.
}

// comment keeps a server's text on one line, where it cannot add to the file.
func comment(text string) string {
	const longest = 160
	return terminal.Clip(strings.TrimSpace(unprintable.ReplaceAllString(text, " ")), longest)
}
