package toolsfile

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/httptool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

const (
	maxTries   = 100
	maxTimeout = 24 * time.Hour
)

var validName = regexp.MustCompile(`^[^\s\p{C}]+$`)

// reader reads the parts of a file that need nothing but the file.
type reader struct{ yamltree.Reader }

// parser builds a File. It starts nothing and connects to nothing.
type parser struct {
	reader
	deps    Deps
	secrets *remote.Secrets
	file    *File
	mcpUses []mcpUse
	// logins holds one source of tokens for each distinct auth.
	logins map[string]*httptool.OAuth2
	// firstActivity is where the file first needs Temporal.
	firstActivity *yaml.Node
}

func newParser(path string, deps Deps) (*parser, yamltree.Fields, error) {
	if deps.Logger == nil {
		deps.Logger = slog.New(slog.DiscardHandler)
	}
	p := &parser{reader: reader{yamltree.Reader{Path: path}}, deps: deps, secrets: &remote.Secrets{}, file: &File{Channels: map[string]*tools.Tool{}}}
	p.file.Secrets, p.file.Databases = p.secrets, map[string]*sqltool.Database{}
	root, err := p.Root("the tools file")
	if err != nil {
		return nil, nil, err
	}
	return p, p.sections(root), nil
}

func parse(path string, deps Deps) (*parser, error) {
	p, sections, err := newParser(path, deps)
	if err != nil {
		return nil, err
	}
	p.file.servers = p.servers(sections["mcpServers"])
	lines := map[string]int{}
	p.databases(sections["databases"], lines)
	for _, n := range p.List(sections["tools"], "tools") {
		tool := p.tool(n)
		if line, repeated := lines[tool.Name]; repeated && tool.Name != "" {
			p.Fail(n, "there is already a tool named %q, on line %d", tool.Name, line)
		}
		p.file.Tools, lines[tool.Name] = append(p.file.Tools, tool), n.Line
	}
	for _, entry := range p.Pairs(sections["channels"], "channels") {
		p.file.Channels[entry.Key.Value] = p.channel(entry)
	}
	p.file.Announcer = p.announcer(sections["approvals"])
	p.file.Hints = p.hintRules(sections["hints"])
	return p, p.Err()
}

func (r *reader) sections(root *yaml.Node) yamltree.Fields {
	return r.Fields(root, "a tools file", "tools", "channels", "mcpServers", "databases", "hints", "approvals")
}

func (p *parser) tool(n *yaml.Node) *tools.Tool {
	f := p.Fields(n, "a tool", "name", "description", "input_schema", "idempotent", "timeout", "tries", "on_failure", "locks", "approval",
		"read_only", "deferred", "irreversible", "auth", "before", "do", "undo")
	p.Require(n, "a tool", f, "name", "do")
	tool := &tools.Tool{
		Name:        p.Text(f["name"], "name"),
		Description: strings.TrimSpace(p.Text(f["description"], "description")),
		OnFailure:   p.Choice(f["on_failure"], "on_failure", "rewind", "report"),
	}
	if slices.Contains(p.deps.Reserved, tool.Name) {
		p.Fail(f["name"], "the name %q is taken by a built-in tool", tool.Name)
	} else if tool.Name != "" && (len(tool.Name) > 128 || !validName.MatchString(tool.Name)) {
		p.Fail(f["name"], "a tool's name has no spaces and at most 128 bytes")
	}
	p.tries(tool, f)
	for _, lock := range p.OneOrMore(f["locks"]) {
		before := p.Mistakes()
		tool.Locks = append(tool.Locks, p.template(lock, "locks", actionSite(tools.PhaseDo, false)))
		if err := tools.CheckLocks(tool.Locks); err != nil && p.Mistakes() == before {
			p.Fail(lock, "%v", err)
			break
		}
	}
	statement := sqlOf(f["do"])
	if statement != nil && p.Flag(f["read_only"], "read_only") {
		tool.Kind = tools.ReadOnly
	} else if statement == nil && n.Kind == yaml.MappingNode {
		tool.Kind = p.kind(n, tool.Name, f)
	}
	tool.Schema = p.inputSchema(f["input_schema"])
	p.approval(tool, n, f)
	if statement != nil {
		p.statement(tool, f, statement)
		return tool
	}

	shared := p.requests(f["auth"])
	read := func(phase tools.Phase) (tools.Action, site) {
		n, at := f[string(phase)], shared.limit(actionSite(phase, f["before"] != nil))
		if n == nil {
			return nil, at
		}
		return p.action(n, p.Fields(n, string(phase), "http", "activity", "mcp", "outcomes"), role{tool, phase, at, shared}), at
	}
	var do, undo site
	tool.Before, _ = read(tools.PhaseBefore)
	tool.Do, do = read(tools.PhaseDo)
	tool.Undo, undo = read(tools.PhaseUndo)
	p.connect(shared, do, undo)
	tool.UndoNeedsResult = undo.used[remote.Result] != nil || undo.used[remote.ResultHeaders] != nil
	// Beside a result, ${key} may be a mere note, and as the Idempotency-Key it can never be new.
	tool.UndoByKey = undo.used[remote.Key] != nil && !tool.UndoNeedsResult && !undo.keyHeaders["Idempotency-Key"]
	otherKey := !tool.UndoByKey && (undo.used[remote.Key] != nil || len(undo.keyHeaders) > 0)
	tool.UndoSendsKey, tool.Restores = tool.UndoSendsKey || otherKey || undo.used[remote.UndoKey] != nil, undo.used[remote.Before]
	if f["before"] != nil && tool.Kind == tools.Deferred {
		p.Fail(f["before"], `a deferred tool cannot have a "before": it would be out of date by the commit`)
	}
	return tool
}

func (p *parser) kind(n *yaml.Node, name string, f yamltree.Fields) tools.Kind {
	var kind tools.Kind
	var declared []string
	if f["undo"] != nil {
		kind, declared = tools.Reversible, []string{"undo"}
	}
	for _, flagged := range []tools.Kind{tools.ReadOnly, tools.Deferred, tools.Irreversible} {
		if key := string(flagged); p.Flag(f[key], key) {
			kind, declared = flagged, append(declared, key)
		}
	}
	if len(declared) == 0 {
		p.Fail(n, `tool %q has no kind: give it an "undo", or one of "read_only: true", "deferred: true" and "irreversible: true"`, name)
	} else if len(declared) > 1 {
		p.Fail(n, "tool %q has more than one kind (%s); keep one", name, strings.Join(declared, " and "))
	}
	return kind
}

// tries reads how a tool or a channel is tried.
func (p *parser) tries(tool *tools.Tool, f yamltree.Fields) {
	tool.Idempotent = p.Flag(f["idempotent"], "idempotent")
	tool.Tries = p.Number(f["tries"], "tries", 1, maxTries)
	tool.Timeout = p.timeout(f["timeout"])
}

func (p *parser) timeout(n *yaml.Node) time.Duration {
	if n == nil {
		return 0
	}
	timeout, err := time.ParseDuration(strings.ReplaceAll(n.Value, " ", ""))
	if err != nil || timeout <= 0 || timeout > maxTimeout {
		p.Fail(n, "timeout must be a time with its unit, such as 500ms, 10s or 2m, and at most 24h")
	}
	return timeout
}

func (p *parser) channel(entry yamltree.Pair) *tools.Tool {
	channel := &tools.Tool{Name: entry.Key.Value, Kind: tools.Deferred}
	f := p.Fields(entry.Value, "a channel", "description", "approval", "idempotent", "timeout", "tries", "auth", "http", "smtp", "activity", "mcp", "outcomes")
	channel.Description = p.Text(f["description"], "description")
	p.tries(channel, f)
	p.approval(channel, entry.Value, f)
	shared := p.requests(f["auth"])
	channel.Do = p.action(entry.Key, f, role{channel, "", actionSite(tools.PhaseDo, false), shared})
	p.connect(shared)
	return channel
}

func (r *reader) hintRules(list *yaml.Node) (rules []hints.Rule) {
	var categories []string
	for _, category := range hints.Categories() {
		categories = append(categories, string(category))
	}
	for _, n := range r.List(list, "hints") {
		before := r.Mistakes()
		f := r.Fields(n, "a hint rule", "pattern", "category", "hint")
		r.Require(n, "a hint rule", f, "pattern", "category")
		rule := hints.Rule{
			Pattern:  r.Text(f["pattern"], "pattern"),
			Category: hints.Category(r.Choice(f["category"], "category", categories...)),
			Hint:     r.Text(f["hint"], "hint"),
		}
		if _, err := hints.NewExplainer(rule); err != nil && r.Mistakes() == before {
			r.Fail(n, "%v", err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (p *parser) inputSchema(n *yaml.Node) *tools.Schema {
	if n == nil {
		return nil
	}
	text := p.JSON(n, nil)
	var schema *tools.Schema
	err := tools.CheckSchemaSize(text)
	if err == nil {
		schema, err = tools.NewSchema(text)
	}
	if err != nil {
		p.Fail(n, "input_schema: %v", err)
	}
	return schema
}
