package toolsfile

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/template"
)

// site is a place where templates stand.
type site struct {
	// banned gives, for each root that has no value here, the reason.
	banned map[string]string
	// used collects the paths that the templates name, by root.
	used map[string][][]string
	// keyHeaders are the headers that hold ${key}, which used leaves out.
	keyHeaders map[string]bool
}

func actionSite(phase tools.Phase, hasBefore bool) site {
	s := site{banned: map[string]string{}, used: map[string][][]string{}, keyHeaders: map[string]bool{}}
	if phase != tools.PhaseUndo {
		s = s.without("only an undo has a result", remote.Result, remote.ResultHeaders)
	}
	if !hasBefore || phase == tools.PhaseBefore {
		s = s.without(`only the do and undo of a tool with a "before" can read it`, remote.Before, remote.BeforeHeaders)
	}
	return s
}

// without returns the site with more roots banned.
func (s site) without(reason string, roots ...string) site {
	s.banned = maps.Clone(s.banned)
	for _, root := range roots {
		s.banned[root] = reason
	}
	return s
}

// callRoots are the roots whose values come with a call.
var callRoots = []string{remote.Args, remote.Result, remote.Before, remote.Key, remote.UndoKey, remote.ResultHeaders, remote.BeforeHeaders}

// settingSite is a place that is filled in once, at start-up.
func settingSite() site {
	return actionSite(tools.PhaseDo, false).without("only ${env.NAME} may stand here", callRoots...)
}

var (
	// opener finds whatever starts like a template, with the "$" that would escape it.
	opener  = regexp.MustCompile(`(\$?)\$\{([^{}]*)(\}?)`)
	envName = regexp.MustCompile(`^\w+$`)
	upper   = regexp.MustCompile(`^(?:env:)?([A-Z][A-Z0-9_]*)$`)
)

// template checks the templates of one string, and records the variables that they use.
func (p *parser) template(n *yaml.Node, field string, at site) string {
	text := p.Text(n, field)
	for _, m := range opener.FindAllStringSubmatch(text, -1) {
		if m[1] == "" {
			p.checkSpelling(n, m[2], m[3] != "")
		}
	}
	for _, part := range template.Parse(text, remote.Roots...) {
		if part.Ref != nil {
			at.used[part.Ref.Root] = append(at.used[part.Ref.Root], part.Ref.Path)
			p.checkRef(n, field, *part.Ref, at)
		}
	}
	return text
}

// checkSpelling refuses what was surely meant as a template, but would be sent as it stands.
func (p *parser) checkSpelling(n *yaml.Node, inside string, closed bool) {
	root, _, dotted := strings.Cut(strings.TrimPrefix(inside, "+"), ".")
	meant, near := spelling.Nearest(strings.TrimSpace(root), remote.Roots)
	switch variable := upper.FindStringSubmatch(inside); {
	case root == meant && !closed:
		p.Fail(n, `the template ${%s has no closing "}"`, inside)
	case root == meant || !closed:
	case variable != nil:
		p.Fail(n, "${%s} is not a template; for an environment variable write ${env.%s}", inside, variable[1])
	case near || dotted:
		p.Fail(n, "${%s} starts with the unknown name %q; %s", inside, root, spelling.Suggest(strings.TrimSpace(root), remote.Roots))
	}
}

func (p *parser) checkRef(n *yaml.Node, field string, ref template.Ref, at site) {
	path := strings.Join(ref.Path, ".")
	switch {
	case at.banned[ref.Root] != "":
		p.Fail(n, "%s cannot be used here: %s", ref, at.banned[ref.Root])
	case slices.Contains(ref.Path, "") || strings.TrimSpace(path) != path:
		p.Fail(n, "%s has an empty name or a stray space", ref)
	case strings.HasSuffix(path, "]") || strings.Contains(path, "]."):
		p.Fail(n, "%s indexes with brackets; write a dot, as in items.0", ref)
	case (ref.Root == remote.Key || ref.Root == remote.UndoKey) && path != "":
		p.Fail(n, "%s has no value: write ${%s}", ref, ref.Root)
	case ref.Segments && field != "url":
		p.Fail(n, `%s has a "+", which keeps the slashes of a value in a url and means nothing here`, ref)
	case (ref.Root == remote.ResultHeaders || ref.Root == remote.BeforeHeaders) && !httpguts.ValidHeaderFieldName(path):
		p.Fail(n, "%s does not name a header; write it like ${%s.ETag}", ref, ref.Root)
	case ref.Root != remote.Env:
	case !envName.MatchString(path):
		p.Fail(n, "%s does not name an environment variable; write ${env.NAME}", ref)
	default:
		value, set := os.LookupEnv(path)
		if !set {
			p.Fail(n, "the environment variable %s is not set", path)
		}
		p.secrets.Add(path, value, field)
	}
}

// document reads a body, an input or a list of arguments.
func (p *parser) document(n *yaml.Node, at site) json.RawMessage {
	return p.JSON(n, func(value *yaml.Node, field string) { p.template(value, field, at) })
}

// setting reads a text and puts in its ${env…} values.
func (p *parser) setting(n *yaml.Node, field string) string {
	parts := template.Parse(p.template(n, field, settingSite()), remote.Env)
	text, _ := remote.NewScope(tools.Call{}, p.secrets).Text(parts) // template has reported what is missing
	return text
}
