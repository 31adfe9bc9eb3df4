package toolsfile

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/mcptool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// serverWait is the longest that MCP servers hold up start-up, all together.
var serverWait = 5 * time.Second

// mcpUse is a place where the file names a server's tool.
type mcpUse struct {
	role
	server string
	name   *yaml.Node
	// passesArgs means that the server's schema is also the tool's.
	passesArgs bool
}

func (p *parser) servers(n *yaml.Node) map[string]*mcptool.Server {
	servers := map[string]*mcptool.Server{}
	for _, entry := range p.Pairs(n, "mcpServers") {
		servers[entry.Key.Value] = mcptool.NewServer(p.server(entry))
	}
	return servers
}

func (p *parser) server(entry yamltree.Pair) mcptool.Config {
	before := p.Mistakes()
	f := p.Fields(entry.Value, "an MCP server", "type", "command", "args", "env", "cwd", "url", "headers", "parallel")
	p.Choice(f["type"], "type", "stdio", "http", "streamable-http") // Hosts' files have it; command or url decides.
	config := mcptool.Config{
		Name:    entry.Key.Value,
		Command: p.setting(f["command"], "command"),
		Env:     map[string]string{},
		Dir:     p.setting(f["cwd"], "cwd"),
		URL:     p.setting(f["url"], "url"),
		Headers: p.headers(f["headers"], func(value *yaml.Node, name string) string {
			return strings.TrimSpace(p.setting(value, name))
		}),
		Parallel: p.Number(f["parallel"], "parallel", 1, 1000),
		Secrets:  p.secrets,
		Logger:   p.deps.Logger,
	}
	if !filepath.IsAbs(config.Dir) {
		config.Dir = filepath.Join(filepath.Dir(p.Path), config.Dir)
	}
	for _, arg := range p.List(f["args"], "args") {
		config.Args = append(config.Args, p.setting(arg, "args"))
	}
	for _, variable := range p.Pairs(f["env"], "env") {
		config.Env[variable.Key.Value] = p.setting(variable.Value, variable.Key.Value)
	}
	switch {
	case p.Mistakes() > before:
	case (config.Command == "") == (config.URL == ""):
		p.Fail(entry.Key, `MCP server %q needs either "command" or "url"`, config.Name)
	case config.URL != "" && !isURL(config.URL):
		p.Fail(f["url"], "the url must start with http:// or https:// and a valid host")
	case config.URL != "" && cmp.Or(f["args"], f["env"], f["cwd"]) != nil:
		p.Fail(entry.Key, `"args", "env" and "cwd" belong with "command", not with "url"`)
	case config.Command != "" && f["headers"] != nil:
		p.Fail(f["headers"], `"headers" belong with "url", not with "command"`)
	}
	return config
}

func isURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != ""
}

func (p *parser) mcp(n *yaml.Node, r role, outcomes remote.Outcomes) tools.Action {
	f := p.Fields(n, "mcp", "server", "tool", "arguments", "output", "only", "unordered")
	p.Require(n, "mcp", f, "server", "tool")
	p.Pairs(f["only"], "only")
	call := mcptool.Call{
		Tool:      p.Text(f["tool"], "tool"),
		Arguments: p.document(f["arguments"], r.site),
		Outcomes:  outcomes,
		Output:    p.Choice(f["output"], "output", mcptool.AsText, mcptool.AsJSON),
		Used:      sync.OnceValue(func() [][]string { return p.pathsUsed(r) }), // once the undo has been read too
		Only:      p.document(f["only"], r.site),
		Unordered: p.Flag(f["unordered"], "unordered"),
	}
	name := p.Text(f["server"], "server")
	server := p.file.servers[name]
	if server == nil {
		if name != "" {
			p.Fail(f["server"], "mcpServers has no %q; %s", name, spelling.Suggest(name, slices.Sorted(maps.Keys(p.file.servers))))
		}
		return nil
	}
	p.mcpUses = append(p.mcpUses, mcpUse{role: r, server: name, name: f["tool"], passesArgs: call.Arguments == nil})
	return server.Action(call)
}

// pathsUsed are the paths of an action's output that its tool's undo names.
func (p *parser) pathsUsed(r role) [][]string {
	if r.phase == tools.PhaseBefore {
		return r.tool.Restores
	}
	for _, use := range p.mcpUses {
		if r.phase == tools.PhaseDo && use.tool == r.tool && use.phase == tools.PhaseUndo {
			return use.site.used[remote.Result]
		}
	}
	return nil
}

// askServers checks tool names against the servers, and takes from them the
// descriptions and schemas that the file leaves out.
func (p *parser) askServers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, serverWait)
	defer cancel()
	lists := map[string]func() ([]mcptool.Listing, error){}
	for _, use := range p.mcpUses {
		if lists[use.server] != nil {
			continue
		}
		list := sync.OnceValues(func() ([]mcptool.Listing, error) {
			listings, err := p.file.servers[use.server].Tools(ctx)
			if err != nil {
				p.deps.Logger.Warn("an MCP server is not ready; its tools can be called once it is, but are listed without its schemas",
					"server", use.server, "error", err)
			}
			return listings, err
		})
		lists[use.server] = list
		go list() //nolint:errcheck // The loop below gets the same answer.
	}
	for _, use := range p.mcpUses {
		if listings, err := lists[use.server](); err == nil {
			p.describe(use, listings)
		}
	}
}

func (p *parser) describe(use mcpUse, listings []mcptool.Listing) {
	var names []string
	for _, listing := range listings {
		names = append(names, listing.Name)
	}
	i := slices.Index(names, use.name.Value)
	if i < 0 {
		p.Fail(use.name, "MCP server %q has no tool %q; %s", use.server, use.name.Value, spelling.Suggest(use.name.Value, names))
		return
	}
	if use.phase != tools.PhaseDo {
		return
	}
	use.tool.Description = cmp.Or(use.tool.Description, listings[i].Description)
	if use.tool.Schema == nil && use.passesArgs {
		var err error
		if use.tool.Schema, err = tools.NewSchema(listings[i].Schema); err != nil {
			p.deps.Logger.Warn("an MCP tool's schema cannot be used, so only its server checks the arguments", "tool", use.tool.Name, "error", err)
		}
	}
}
