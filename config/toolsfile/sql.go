package toolsfile

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

var databaseName = regexp.MustCompile(`^[A-Za-z][\w-]{0,31}$`)

// Database reads only one database of a file, so it needs none of the file's other variables.
func Database(path, name string) (*sqltool.Database, error) {
	p, sections, err := newParser(path, Deps{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range p.Pairs(sections["databases"], "databases") {
		if entry.Key.Value == name {
			return p.database(entry), p.Err()
		}
		names = append(names, entry.Key.Value)
	}
	return nil, cmp.Or(p.Err(), fmt.Errorf("%s has no database %q; %s", path, name, spelling.Suggest(name, names)))
}

// databases also notes on which line each of their tools is made.
func (p *parser) databases(n *yaml.Node, lines map[string]int) {
	for _, entry := range p.Pairs(n, "databases") {
		database := p.database(entry)
		p.file.Databases[entry.Key.Value] = database
		if database == nil {
			continue
		}
		for _, tool := range database.Tools() {
			if slices.Contains(p.deps.Reserved, tool.Name) {
				p.Fail(entry.Key, "the name %q is taken by a built-in tool", tool.Name)
			}
			p.file.Tools, lines[tool.Name] = append(p.file.Tools, tool), entry.Key.Line
		}
	}
}

// database is nil after a mistake.
func (p *parser) database(entry yamltree.Pair) *sqltool.Database {
	before := p.Mistakes()
	if entry.Value == nil || entry.Value.Kind != yaml.MappingNode {
		p.Fail(entry.Key, "a database is a mapping, such as {url: sqlite:shop.db}")
		return nil
	}
	f := p.Fields(entry.Value, "a database", "url", "description", "max_rows", "read_only", "approval", "timeout")
	p.Require(entry.Value, "a database", f, "url")
	for _, key := range []string{"max_rows", "read_only", "approval"} {
		if n, given := f[key]; given && n == nil {
			p.Fail(entry.Key, "%s is empty: give it a value, or remove it", key)
		}
	}
	config := sqltool.Config{
		Name:        entry.Key.Value,
		Description: strings.TrimSpace(p.Text(f["description"], "description")),
		URL:         strings.TrimSpace(p.setting(f["url"], "url")),
		Dir:         filepath.Dir(p.Path),
		MaxRows:     cmp.Or(p.Number(f["max_rows"], "max_rows", 1, math.MaxInt32), sqltool.DefaultMaxRows),
		ReadOnly:    p.Flag(f["read_only"], "read_only"),
		Approval:    p.Flag(f["approval"], "approval"),
		Timeout:     p.timeout(f["timeout"]),
		Secrets:     p.secrets,
		Node:        p.deps.Node,
	}
	if !databaseName.MatchString(config.Name) {
		p.Fail(entry.Key, "a database's name starts with a letter, and has up to 32 letters, digits, _ and -")
	}
	if p.Mistakes() > before {
		return nil
	}
	database, err := sqltool.New(config)
	if err != nil {
		p.Fail(f["url"], "url: %v", err)
		return nil
	}
	return database
}

// sqlOf returns what a tool's do has under "sql", if anything.
func sqlOf(do *yaml.Node) *yaml.Node {
	for _, entry := range (&yamltree.Reader{}).Pairs(do, "do") {
		if entry.Key.Value == "sql" {
			return cmp.Or(entry.Value, entry.Key)
		}
	}
	return nil
}

// statement makes a tool of one fixed statement.
func (p *parser) statement(tool *tools.Tool, of yamltree.Fields, n *yaml.Node) {
	before := p.Mistakes()
	p.Fields(of["do"], "the do of a statement", "sql")
	for _, key := range []string{"undo", "before", "deferred", "irreversible", "idempotent", "auth"} {
		if of[key] != nil {
			p.Fail(of[key], "a statement has no %q: the node captures its rows, runs it once and undoes it", key)
		}
	}
	f := p.Fields(n, "sql", "database", "statement", "params")
	p.Require(n, "sql", f, "database", "statement")
	at := actionSite(tools.PhaseDo, false).without("a value from the environment would be kept with the rows", remote.Env)
	text := p.template(f["statement"], "statement", at.without(`values are never put into a statement: write $1, and list them under "params"`, remote.Roots...))
	var params []*jsonval.Value
	for _, param := range p.List(f["params"], "params") {
		params = append(params, jsonval.Parse(cmp.Or(string(p.document(param, at.without("only ${args…} may stand here", remote.Key, remote.UndoKey))), "null")))
	}
	name, reads := p.Text(f["database"], "database"), tool.Kind == tools.ReadOnly
	switch database, known := p.file.Databases[name]; {
	case p.Mistakes() > before || known && database == nil:
	case !known:
		p.Fail(f["database"], "databases has no %q; %s", name, spelling.Suggest(name, slices.Sorted(maps.Keys(p.file.Databases))))
	case database.ReadOnly && !reads:
		p.Fail(n, `the database %q is read-only, so the tool needs "read_only: true"`, name)
	default:
		if err := database.Fix(tool, reads, text, params); err != nil {
			p.Fail(f["statement"], "statement: %v", err)
		}
	}
}
