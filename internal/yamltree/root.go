package yamltree

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/textfile"
)

const (
	// maxDepth leaves room for a file's own levels around the deepest arguments.
	maxDepth          = jsonval.MaxDepth + 8
	defaultAliasBytes = 8 << 20
)

// Root reads the file. It returns nil for one that holds nothing.
func (r *Reader) Root(what string) (*yaml.Node, error) {
	text, err := textfile.Read(r.Path)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", what, err)
	}
	if strings.EqualFold(filepath.Ext(r.Path), ".json") || json.Valid(text) {
		return r.jsonRoot(text)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(r.Path, err, text)
		case plain(doc.Content[0]) == nil:
			continue
		case root != nil:
			r.Fail(&doc, `a second YAML document starts here; remove the "---" and join the two`)
		case !bounded(&doc, 0, false, new(cmp.Or(r.MaxAliasBytes, defaultAliasBytes))):
			r.Fail(&doc, "the file is nested too deeply, or its aliases expand to more than %d MiB", cmp.Or(r.MaxAliasBytes, defaultAliasBytes)>>20)
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
		root = plain(doc.Content[0])
	}
}

// bounded reports whether a tree is shallow, and whether what its aliases repeat fits in bytesLeft as JSON.
func bounded(n *yaml.Node, depth int, repeated bool, bytesLeft *int) bool {
	if repeated {
		const leastPerNode = 64
		*bytesLeft -= max(leastPerNode, len(jsonval.Quote(n.Value)))
	}
	if *bytesLeft < 0 || depth > maxDepth {
		return false
	}
	if n.Alias != nil {
		return bounded(n.Alias, depth+1, true, bytesLeft)
	}
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !bounded(child, depth+1, repeated, bytesLeft) })
}

// jsonRoot reads JSON as JSON. The YAML library refuses some of it, such as
// "\ud83d\ude00", and folds some characters in strings as line breaks.
func (r *Reader) jsonRoot(text []byte) (*yaml.Node, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	if bad, found := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); found {
		return nil, fmt.Errorf("%s:%d: not valid JSON: %w", r.Path, 1+bytes.Count(text[:max(bad.Offset-1, 0)], []byte("\n")), bad)
	}
	decoder, line, counted := json.NewDecoder(bytes.NewReader(text)), 1, int64(0)
	decoder.UseNumber()
	var value func() *yaml.Node
	value = func() *yaml.Node {
		token, _ := decoder.Token() // The text is valid.
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		n := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token := token.(type) {
		case nil:
			n.Tag = "!!null"
		case string:
			n.Value, n.Style = token, yaml.DoubleQuotedStyle
		case json.Delim:
			n.Kind = yaml.SequenceNode
			if token == '{' {
				n.Kind = yaml.MappingNode
			}
			for decoder.More() {
				n.Content = append(n.Content, value())
			}
			_, _ = decoder.Token()
		default:
			n.Value = fmt.Sprint(token)
		}
		return n
	}
	root := value()
	if !bounded(root, 0, false, new(0)) {
		r.Fail(root, "the file is nested too deeply")
	}
	return plain(root), r.Err()
}
