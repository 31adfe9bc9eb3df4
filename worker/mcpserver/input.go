package mcpserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// input is a call's arguments, read from their text so that numbers keep every
// digit. Any value may also come as a string, and null is the same as absent.
type input struct {
	object *jsonval.Value
	// err is the first thing found wrong.
	err error
}

func readInput(raw string, fields []field) *input {
	in := &input{object: unquoted(jsonval.Parse(raw))}
	if !in.object.IsNull() && !in.object.IsObject() {
		in.fail("expected an object, not %.60s", in.object.Raw())
		return in
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	// Left out, a misspelt to_step would turn a partial rollback into a full one.
	var seen []string
	for _, member := range in.members() {
		if !slices.Contains(names, member.Name) {
			in.fail("there is no field %.60q: the fields are %s", member.Name, strings.Join(names, ", "))
			break
		} else if slices.Contains(seen, member.Name) {
			in.fail("%s is given twice", member.Name)
			break
		}
		seen = append(seen, member.Name)
	}
	for _, f := range fields {
		if f.required && in.get(f.name) == nil {
			in.fail("%s is missing. %s", f.name, f.description)
		}
	}
	return in
}

// unquoted is the JSON that a string holds, or else the value itself.
func unquoted(v *jsonval.Value) *jsonval.Value {
	if !v.IsNull() && v.IsString() && json.Valid([]byte(v.Text())) {
		return jsonval.Parse(strings.TrimSpace(v.Text()))
	}
	return v
}

func (in *input) members() []jsonval.Member {
	if in.object.IsNull() {
		return nil
	}
	return in.object.Members()
}

func (in *input) fail(format string, args ...any) {
	in.err = cmp.Or(in.err, fmt.Errorf(format, args...))
}

// get is nil for a field that is absent, null or empty.
func (in *input) get(name string) *jsonval.Value {
	if in.object.IsNull() {
		return nil
	}
	if v := in.object.Get(name); !v.IsNull() && strings.TrimSpace(v.Text()) != "" {
		return v
	}
	return nil
}

func (in *input) text(name string) string {
	if v := in.get(name); v != nil {
		return v.Text()
	}
	return ""
}

// word is a text in which surrounding space means nothing.
func (in *input) word(name string) string { return strings.TrimSpace(in.text(name)) }

// number is 0 for an absent field.
func (in *input) number(name string) uint32 {
	text := cmp.Or(in.word(name), "0")
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > math.MaxUint32 {
		in.fail("%s must be a whole number such as 2, not %.60q", name, text)
		return 0
	}
	return uint32(n)
}

func (in *input) flag(name string) bool {
	value, err := strconv.ParseBool(cmp.Or(in.word(name), "false"))
	if err != nil {
		in.fail("%s must be true or false, not %.60q", name, in.word(name))
	}
	return value
}

func (in *input) list(name string) []jsonval.Member {
	v := unquoted(in.get(name))
	if v.IsNull() || !v.IsList() || len(v.Members()) == 0 {
		in.fail("%s must be a list of at least one object", name)
		return nil
	}
	return v.Members()
}
