// Package jsonval reads and writes JSON without changing it: numbers keep
// every digit, members keep their order, and text is not escaped for HTML.
package jsonval

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting that arguments may have.
const MaxDepth = 100

// Value is a valid JSON value. It is split into members on first use, so that
// many look-ups in a large value cost one pass. It is not safe for concurrent
// use. A nil Value stands for an absent one.
type Value struct {
	text    gjson.Result
	members []Member
	byName  map[string]*Value
}

// Member is a field of an object, or an item of a list named by its index.
type Member struct {
	Name string
	*Value
}

// Parse wraps valid JSON. It returns nil for no text.
func Parse[T ~string | ~[]byte](text T) *Value {
	if len(text) == 0 {
		return nil
	}
	return &Value{text: gjson.Parse(strings.TrimSpace(string(text)))}
}

// Raw is the value's JSON text.
func (v *Value) Raw() string {
	if v == nil {
		return ""
	}
	return v.text.Raw
}

// Text is the content of a string, and the JSON text of anything else.
func (v *Value) Text() string {
	if v.IsString() {
		return v.text.Str
	}
	return v.Raw()
}

// IsString reports whether v is a string.
func (v *Value) IsString() bool { return v != nil && v.text.Type == gjson.String }

// IsNumber reports whether v is a number.
func (v *Value) IsNumber() bool { return v != nil && v.text.Type == gjson.Number }

// IsNull reports whether v is null or absent.
func (v *Value) IsNull() bool { return v == nil || v.text.Type == gjson.Null }

// IsObject reports whether v is an object.
func (v *Value) IsObject() bool { return v != nil && v.text.IsObject() }

// IsList reports whether v is a list.
func (v *Value) IsList() bool { return v != nil && v.text.IsArray() }

// Members are the fields or items of v, in order.
func (v *Value) Members() []Member {
	if !v.IsObject() && !v.IsList() {
		return nil
	}
	if v.members == nil {
		v.text.ForEach(func(key, item gjson.Result) bool {
			name := key.Str
			if key.Type != gjson.String {
				name = strconv.Itoa(len(v.members))
			}
			v.members = append(v.members, Member{name, &Value{text: item}})
			return true
		})
	}
	return v.members
}

// Get follows a path of field names and list indexes. It returns nil if the path is missing.
func (v *Value) Get(path ...string) *Value {
	for _, name := range path {
		v = v.member(name)
	}
	return v
}

func (v *Value) member(name string) *Value {
	const worthAnIndex = 16
	members := v.Members()
	if len(members) < worthAnIndex {
		for _, m := range slices.Backward(members) {
			if m.Name == name {
				return m.Value
			}
		}
		return nil
	}
	if v.byName == nil {
		v.byName = make(map[string]*Value, len(members))
		for _, m := range members {
			v.byName[m.Name] = m.Value
		}
	}
	return v.byName[name]
}

// Node is a value and its place in a document.
type Node struct {
	// Path is only valid until the walk moves on.
	Path []string
	// Name is the nearest field name: the items of a list go by the list's.
	Name string
	*Value
}

// Walk visits v and everything in it, down to MaxDepth, in the order of the text.
func (v *Value) Walk() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if v != nil {
			walk(Node{Path: make([]string, 0, 8), Value: v}, yield)
		}
	}
}

func walk(node Node, yield func(Node) bool) bool {
	if !yield(node) {
		return false
	}
	if len(node.Path) == MaxDepth {
		return true
	}
	for _, m := range node.Members() {
		child := Node{Path: append(node.Path, m.Name), Name: m.Name, Value: m.Value}
		if node.IsList() {
			child.Name = node.Name
		}
		if !walk(child, yield) {
			return false
		}
	}
	return true
}

// Marshal is json.Marshal without its escapes for HTML.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// Quote is text as a JSON string.
func Quote(text string) string {
	quoted, _ := Marshal(text) // a string always encodes
	return string(quoted)
}

// Object writes a JSON object from names and JSON texts, in turn.
func Object(pairs ...string) []byte {
	out := []byte{'{'}
	for i := 0; i < len(pairs); i += 2 {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, Quote(pairs[i])...), ':'), pairs[i+1]...)
	}
	return append(out, '}')
}
