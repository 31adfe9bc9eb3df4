// Package toolsfile reads the YAML file in which people describe their own
// tools, channels, databases, MCP servers and hint rules. See docs/tools.md.
package toolsfile

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/mcptool"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/internal/yamltree"
)

// Deps is what a file's tools need from the node.
type Deps struct {
	// Temporal and TaskQueue run the tools that are activities. The worker on
	// TaskQueue must have been given to activitytool.Register.
	Temporal  client.Client
	TaskQueue string
	Logger    *slog.Logger
	// Reserved are the names that other tools have taken.
	Reserved []string
	// Node is for the databases.
	Node sqltool.Node
}

// File is a tools file, ready to run.
type File struct {
	Tools []*tools.Tool
	// Channels deliver staged effects. Each one's Do gets the payload as Call.Args.
	Channels map[string]*tools.Tool
	// Announcer, if set, tells of a transaction that awaits approval.
	Announcer *tools.Tool
	Hints     []hints.Rule
	// Databases have their tools among Tools.
	Databases map[string]*sqltool.Database
	// Secrets are the values that the file takes from the environment.
	Secrets *remote.Secrets

	servers map[string]*mcptool.Server
}

// Load reads the file at path. Its error lists each mistake as "path:line: cause".
//
// It starts the MCP servers that the file uses, and waits a few seconds for
// their tools' schemas. A server that is late or absent is only logged.
func Load(ctx context.Context, path string, deps Deps) (*File, error) {
	p, err := parse(path, deps)
	if err != nil {
		return nil, err
	}
	if p.firstActivity != nil && deps.Temporal == nil {
		p.Fail(p.firstActivity, "an activity needs a Temporal client, and none was given")
	} else {
		p.askServers(ctx)
	}
	if err := errors.Join(p.Err(), ctx.Err()); err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	return p.file, nil
}

// Check finds every mistake that can be found without connecting to anything.
func Check(path string, reserved []string) error {
	_, err := parse(path, Deps{Reserved: reserved})
	return err
}

// HintRules reads only a file's hint rules, so it needs none of the file's variables.
func HintRules(path string) ([]hints.Rule, error) {
	r := &reader{yamltree.Reader{Path: path}}
	root, err := r.Root("the tools file")
	if err != nil {
		return nil, err
	}
	rules := r.hintRules(r.sections(root)["hints"])
	return rules, r.Err()
}

// Close stops the MCP servers that the file started, and leaves its databases.
func (f *File) Close() error {
	var closing sync.WaitGroup
	for _, server := range f.servers {
		closing.Go(server.Close)
	}
	for _, database := range f.Databases {
		closing.Go(database.Engine.Close)
	}
	closing.Wait()
	return nil
}
