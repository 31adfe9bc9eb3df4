package toolsfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/textfile"
)

// reader takes values out of a YAML tree and collects what is wrong with them.
// Its methods take nil for an absent value, and return a zero value after a mistake.
type reader struct {
	path     string
	mistakes []mistake
}

type mistake struct {
	line  int
	cause string
}

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	if m := (mistake{at.Line, fmt.Sprintf(format, args...)}); !slices.Contains(r.mistakes, m) {
		r.mistakes = append(r.mistakes, m)
	}
}

// err lists the first mistakes, in the order of the file.
func (r *reader) err() error {
	const shown = 20
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
	var errs []error
	for _, m := range r.mistakes[:min(len(r.mistakes), shown)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", r.path, m.line, m.cause))
	}
	return errors.Join(errs...)
}

// root reads the file. It returns nil for one that holds nothing.
func (r *reader) root() (*yaml.Node, error) {
	text, err := textfile.Read(r.path)
	if err != nil {
		return nil, fmt.Errorf("read the tools file: %w", err)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(r.path, err, text)
		case plain(doc.Content[0]) == nil:
			continue
		case root != nil:
			r.fail(&doc, `a second YAML document starts here; remove the "---" and join the two`)
		case !bounded(&doc, 0, new(len(text)+1_000_000)):
			r.fail(&doc, "the file is nested too deeply, or its aliases expand without end")
		}
		if err := r.err(); err != nil {
			return nil, err
		}
		root = plain(doc.Content[0])
	}
}

// bounded reports whether a tree stays small once its aliases are followed.
func bounded(n *yaml.Node, depth int, nodesLeft *int) bool {
	if *nodesLeft--; *nodesLeft < 0 || depth > jsonval.MaxDepth {
		return false
	}
	if n.Alias != nil {
		return bounded(n.Alias, depth+1, nodesLeft)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !bounded(child, depth+1, nodesLeft) })
}

// plain follows an alias, and makes nil of null.
func plain(n *yaml.Node) *yaml.Node {
	if n != nil && n.Alias != nil {
		n = n.Alias
	}
	if n == nil || n.ShortTag() == "!!null" {
		return nil
	}
	return n
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping, with what its "<<" keys merge in.
func (r *reader) pairs(n *yaml.Node, what string) []pair {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		r.fail(n, "%s must be a mapping of names to values", what)
		return nil
	}
	var own, merged []pair
	lines := map[string]int{}
	for p := range slices.Chunk(n.Content, 2) {
		key, value := p[0], plain(p[1])
		switch line, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.fail(key, "a key in %s must be plain text", what)
		case key.ShortTag() == "!!merge":
			for _, source := range r.oneOrMore(value) {
				merged = append(merged, r.pairs(source, `what "<<" merges`)...)
			}
		case repeated:
			r.fail(key, "%q is already given on line %d", key.Value, line)
		default:
			own, lines[key.Value] = append(own, pair{key, value}), key.Line
		}
	}
	for _, p := range merged {
		if _, given := lines[p.key.Value]; !given {
			own, lines[p.key.Value] = append(own, p), p.key.Line
		}
	}
	return own
}

// fields is a mapping whose keys are all known.
type fields map[string]*yaml.Node

func (r *reader) fields(n *yaml.Node, what string, known ...string) fields {
	found := fields{}
	for _, p := range r.pairs(n, what) {
		if !slices.Contains(known, p.key.Value) {
			r.fail(p.key, "unknown key %q in %s; %s", p.key.Value, what, suggest(p.key.Value, known))
		}
		found[p.key.Value] = p.value
	}
	return found
}

// require reports the keys that f, which stands at n, lacks.
func (r *reader) require(n *yaml.Node, what string, f fields, keys ...string) {
	for _, key := range keys {
		if n.Kind == yaml.MappingNode && (f[key] == nil || (f[key].Kind == yaml.ScalarNode && f[key].Value == "")) {
			r.fail(n, "%s needs %q", what, key)
		}
	}
}

// nearest returns the known word that word is probably a misspelling of.
func nearest(word string, known []string) (_ string, found bool) {
	if len(known) == 0 {
		return "", false
	}
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(other))
	}
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return best, distance(best) <= max(len(best)/3, min(2, len(best)/2))
}

func suggest(word string, known []string) string {
	if best, found := nearest(word, known); found {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "the choices are " + strings.Join(known, ", ")
}

func (r *reader) list(n *yaml.Node, what string) (items []*yaml.Node) {
	if n != nil && n.Kind != yaml.SequenceNode {
		r.fail(n, `%s must be a list, with "- " before each item`, what)
		return nil
	}
	return r.oneOrMore(n)
}

func (r *reader) oneOrMore(n *yaml.Node) (items []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		if plain(item) == nil {
			r.fail(item, "this item is empty")
			continue
		}
		items = append(items, plain(item))
	}
	return items
}

func (r *reader) text(n *yaml.Node, what string) string {
	if n == nil {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		r.fail(n, "%s must be text", what)
	}
	return n.Value
}

// choice reads one of a few words, in any letter case.
func (r *reader) choice(n *yaml.Node, what string, known ...string) string {
	if n == nil {
		return ""
	}
	word := r.text(n, what)
	if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, word) }); i >= 0 {
		return known[i]
	}
	r.fail(n, "%s cannot be %q; %s", what, word, suggest(word, known))
	return ""
}

func (r *reader) flag(n *yaml.Node, what string) bool {
	if n == nil {
		return false
	}
	word := strings.ToLower(n.Value)
	on := slices.Contains([]string{"true", "yes", "on"}, word)
	if !on && !slices.Contains([]string{"false", "no", "off"}, word) {
		r.fail(n, "%s must be true or false", what)
	}
	return on
}

func (r *reader) number(n *yaml.Node, what string, least, most int) int {
	if n == nil {
		return 0
	}
	value, err := strconv.Atoi(n.Value)
	if err != nil || value < least || value > most {
		r.fail(n, "%s must be a whole number from %d to %d", what, least, most)
	}
	return value
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// json writes a tree as JSON, with its numbers as they were typed.
// It shows each string to visit, which is told the name of its field.
func (r *reader) json(n *yaml.Node, visit func(value *yaml.Node, field string)) json.RawMessage {
	if n == nil {
		return nil
	}
	return json.RawMessage(r.jsonText(n, "", visit))
}

func (r *reader) jsonText(n *yaml.Node, field string, visit func(*yaml.Node, string)) string {
	var members []string
	switch {
	case n == nil:
		return "null"
	case n.Kind == yaml.MappingNode:
		for _, p := range r.pairs(n, "an object") {
			members = append(members, p.key.Value, r.jsonText(p.value, p.key.Value, visit))
		}
		return string(jsonval.Object(members...))
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			members = append(members, r.jsonText(plain(item), field, visit))
		}
		return "[" + strings.Join(members, ",") + "]"
	case n.Style == 0 && jsonNumber.MatchString(n.Value):
		return n.Value
	case n.ShortTag() == "!!bool":
		return strconv.FormatBool(strings.EqualFold(n.Value, "true"))
	case n.ShortTag() == "!!int" || n.ShortTag() == "!!float":
		r.fail(n, "%s could be text or a number; put it in quotes, or write it as a plain decimal number", n.Value)
	case visit != nil:
		visit(n, field)
	}
	return jsonval.Quote(n.Value)
}
