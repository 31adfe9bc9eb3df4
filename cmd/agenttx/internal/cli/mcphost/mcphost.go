// Package mcphost writes a stdio server's entry in the forms that MCP hosts read.
package mcphost

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Host is a program that starts MCP servers.
type Host struct {
	Name string
	// Where tells a person what to do with the settings.
	Where string
	// Settings makes the host run a program with its arguments.
	Settings func(command []string) string
}

var hosts = []Host{
	{"claude-code", "Run this command:", claudeCode},
	{"claude-desktop", "Add this to claude_desktop_config.json (Settings, Developer, Edit Config), and restart Claude Desktop:", jsonFile("mcpServers", "")},
	{"cursor", "Add this to ~/.cursor/mcp.json, or to .cursor/mcp.json in a project:", jsonFile("mcpServers", "stdio")},
	{"vscode", "Add this to .vscode/mcp.json in a workspace, or to the file that \"MCP: Open User Configuration\" opens:", jsonFile("servers", "stdio")},
	{"codex", "Add this to ~/.codex/config.toml:", codex},
}

// Names lists the hosts.
func Names() (names []string) {
	for _, host := range hosts {
		names = append(names, host.Name)
	}
	return names
}

// Find looks a host up by its name, however that is spaced or capitalised.
func Find(name string) (Host, error) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for _, host := range hosts {
		if strings.EqualFold(plain(host.Name), plain(name)) {
			return host, nil
		}
	}
	if name == "" {
		return Host{}, fmt.Errorf("name a host: %s", strings.Join(Names(), ", "))
	}
	return Host{}, fmt.Errorf("there is no host %q: choose one of %s", name, strings.Join(Names(), ", "))
}

func jsonFile(section, transport string) func([]string) string {
	type entry struct {
		Type    string   `json:"type,omitempty"`
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	return func(command []string) string {
		return indented(map[string]map[string]entry{section: {"agenttx": {transport, command[0], command[1:]}}})
	}
}

func indented(settings any) string {
	text, _ := jsonval.Marshal(settings) // they always encode
	var out bytes.Buffer
	_ = json.Indent(&out, text, "", "  ")
	return out.String()
}

// Hooks is Claude Code with hooks. Only a prompt runs a command, which can start the node: one takes too long to start for each tool.
func Hooks(url string, withToken bool) Host {
	const seconds = 120
	type object = map[string]any
	post := object{"type": "http", "url": url, "timeout": seconds}
	if withToken {
		post["headers"], post["allowedEnvVars"] = object{"Authorization": "Bearer $AGENTTX_TOKEN"}, []string{"AGENTTX_TOKEN"}
	}
	onTools := []object{{"matcher": "^(Bash|Edit|MultiEdit|NotebookEdit|Write)$", "hooks": []object{post}}}
	return Host{"claude-code", "Add this to .claude/settings.local.json in a repository, or to ~/.claude/settings.json for all of them:", func(command []string) string {
		return indented(object{"hooks": object{
			"UserPromptSubmit": []object{{"hooks": []object{{"type": "command", "command": shellLine(command), "timeout": seconds}}}},
			"PreToolUse":       onTools, "PostToolUse": onTools, "PostToolUseFailure": onTools,
			"Stop": []object{{"hooks": []object{post}}},
		}})
	}}
}

// codex writes TOML, whose strings are JSON's except that DEL must be escaped.
func codex(command []string) string {
	quoted := quoteAll(command, func(word string) string { return strings.ReplaceAll(jsonval.Quote(word), "\x7f", `\u007f`) })
	return fmt.Sprintf("[mcp_servers.agenttx]\ncommand = %s\nargs = [%s]", quoted[0], strings.Join(quoted[1:], ", "))
}

var plainWord = regexp.MustCompile(`^[\w/.:=-]+$`)

func claudeCode(command []string) string {
	return "claude mcp add --scope user agenttx -- " + shellLine(command)
}

// shellLine writes a command for a POSIX shell or, on Windows, for PowerShell.
func shellLine(command []string) string {
	quote := `'\''`
	if runtime.GOOS == "windows" {
		quote = "''"
	}
	return strings.Join(quoteAll(command, func(word string) string {
		if plainWord.MatchString(word) {
			return word
		}
		return "'" + strings.ReplaceAll(word, "'", quote) + "'"
	}), " ")
}

func quoteAll(words []string, quote func(string) string) (quoted []string) {
	for _, word := range words {
		quoted = append(quoted, quote(word))
	}
	return quoted
}
