// Package jsonval reads and writes JSON without changing it: numbers keep
// every digit, members keep their order, and text is not escaped for HTML.
package jsonval

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Value is a valid JSON value. It is split into members on first use, so that
// many look-ups in a large value cost one pass. It is not safe for concurrent
// use. A nil Value stands for an absent one.
type Value struct {
	// raw is never empty. The other fields are made from it when they are needed.
	raw     string
	text    string
	members []Member
	byName  map[string]*Value
}

// Member is a field of an object, or an item of a list named by its index.
type Member struct {
	Name string
	*Value
}

// Parse wraps valid JSON, and returns nil for no text. Other text gives a value
// that means nothing, but is safe to read.
func Parse[T ~string | ~[]byte](text T) *Value {
	raw := strings.TrimSpace(string(text))
	if raw == "" {
		return nil
	}
	return &Value{raw: raw}
}

// Raw is the value's JSON text.
func (v *Value) Raw() string {
	if v == nil {
		return ""
	}
	return v.raw
}

// Text is the content of a string, and the JSON text of anything else.
func (v *Value) Text() string {
	if !v.IsString() {
		return v.Raw()
	}
	if v.text == "" {
		v.text = unquote(v.raw)
	}
	return v.text
}

func unquote(raw string) string {
	if len(raw) < 2 || strings.Contains(raw, `\`) {
		return gjson.Parse(raw).Str
	}
	return raw[1 : len(raw)-1]
}

// IsString reports whether v is a string.
func (v *Value) IsString() bool { return v != nil && v.raw[0] == '"' }

// IsNumber reports whether v is a number.
func (v *Value) IsNumber() bool { return v != nil && startsNumber(v.raw[0]) }

// IsNull reports whether v is null or absent.
func (v *Value) IsNull() bool { return v == nil || v.raw == "null" }

// IsObject reports whether v is an object.
func (v *Value) IsObject() bool { return v != nil && v.raw[0] == '{' }

// IsList reports whether v is a list.
func (v *Value) IsList() bool { return v != nil && v.raw[0] == '[' }

// Members are the fields or items of v, in order.
func (v *Value) Members() []Member {
	if !v.IsObject() && !v.IsList() {
		return nil
	}
	if v.members == nil {
		const few = 4
		var spare []Value // allocated in bulk
		v.members = make([]Member, 0, few)
		for name, raw := range split(v.raw) {
			if len(spare) == 0 {
				spare = make([]Value, max(len(v.members), few))
			}
			if v.IsList() {
				name = strconv.Itoa(len(v.members))
			}
			spare[0].raw = raw
			v.members, spare = append(v.members, Member{name, &spare[0]}), spare[1:]
		}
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
	switch {
	case v.IsList():
		if i, err := strconv.Atoi(name); err == nil && 0 <= i && i < len(members) && members[i].Name == name {
			return members[i].Value
		}
		return nil
	case len(members) < worthAnIndex:
		for _, m := range slices.Backward(members) {
			if m.Name == name {
				return m.Value
			}
		}
		return nil
	case v.byName == nil:
		v.byName = make(map[string]*Value, len(members))
		for _, m := range members {
			v.byName[m.Name] = m.Value
		}
	}
	return v.byName[name]
}
