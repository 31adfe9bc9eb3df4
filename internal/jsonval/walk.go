package jsonval

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Node is a value and its place in a document. It is only valid until the walk
// moves on: to keep one, clone it.
type Node struct {
	Path []string
	// Name is the nearest field name: the items of a list go by the list's.
	Name string
	*Value
}

// Clone returns a node that stays valid.
func (n Node) Clone() Node { return Node{slices.Clone(n.Path), n.Name, new(*n.Value)} }

// Field is Name, or "" for an item of a list. Work on a long name is then not done again for each item.
func (n Node) Field() string {
	if len(n.Path) == 0 || n.Path[len(n.Path)-1] != n.Name {
		return ""
	}
	return n.Name
}

// Walk visits v and everything in it, down to MaxDepth, in the order of the text.
func (v *Value) Walk() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if v != nil {
			walk(Node{Path: make([]string, 0, 4), Value: v}, yield)
		}
	}
}

func walk(node Node, yield func(Node) bool) bool {
	if !yield(node) {
		return false
	}
	if !node.IsObject() && !node.IsList() || len(node.Path) == MaxDepth {
		return true
	}
	child, index := Node{Path: append(node.Path, ""), Name: node.Name, Value: new(Value)}, 0
	for name, raw := range split(node.raw) {
		if node.IsList() {
			name = strconv.Itoa(index)
			index++
		} else {
			child.Name = name
		}
		child.Path[len(node.Path)], *child.Value = name, Value{raw: raw}
		if !walk(child, yield) {
			return false
		}
	}
	return true
}

// LastName is the last part of a path that is no list index and no "*", or "".
func LastName(path []string) string {
	for _, name := range slices.Backward(path) {
		if strings.Trim(name, "0123456789*") != "" {
			return name
		}
	}
	return ""
}
