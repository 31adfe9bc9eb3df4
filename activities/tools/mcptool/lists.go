package mcptool

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// lists narrows a reading to what a step concerns. Most servers have no such
// query, and the node takes any difference in a reading for somebody's change.
type lists struct {
	// only has, for dotted paths, the items that the list there may keep.
	only      *jsonval.Value
	unordered bool
}

func (l lists) rewrite(value *jsonval.Value, path ...string) string {
	if !value.IsObject() && !value.IsList() {
		return value.Raw()
	}
	var parts []string
	if value.IsObject() {
		for _, field := range value.Members() {
			parts = append(parts, field.Name, l.rewrite(field.Value, append(path, field.Name)...))
		}
		return string(jsonval.Object(parts...))
	}
	only, wanted := l.only.Get(strings.Join(path, ".")), map[string]bool{}
	for _, item := range only.Members() {
		wanted[jsonval.Canonical(item.Raw())] = true
	}
	for i, item := range value.Members() {
		if !only.IsList() || wanted[jsonval.Canonical(item.Raw())] {
			parts = append(parts, l.rewrite(item.Value, append(path, strconv.Itoa(i))...))
		}
	}
	if l.unordered {
		slices.Sort(parts)
	}
	return "[" + strings.Join(parts, ",") + "]"
}
