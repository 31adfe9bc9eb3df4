package tools

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

const (
	maxLocks, maxLockBytes = 16, 1024
	argsRoot               = "args"
)

// CheckLocks says what is wrong with a tool's Locks.
func CheckLocks(templates []string) error {
	if len(templates) > maxLocks {
		return fmt.Errorf("a tool takes at most %d locks", maxLocks)
	}
	for _, text := range templates {
		stray := func(part template.Part) bool { return strings.Contains(part.Text, "${") }
		if text == "" || len(text) > maxLockBytes || slices.ContainsFunc(template.Parse(text, argsRoot), stray) {
			return fmt.Errorf(`the lock %.80q must be 1 to %d bytes of text and arguments, such as "order:${args.order_id}"`, text, maxLockBytes)
		}
	}
	return nil
}

// LocksOf names the locks of a call, in the order in which every call takes them, or says why it cannot.
func (t *Tool) LocksOf(args []byte) (names []string, fault *hints.Hint) {
	if len(t.Locks) == 0 {
		return nil, nil
	}
	parsed := jsonval.Parse(args)
	resolver := template.Resolver{MaxBytes: maxLockBytes, Lookup: func(ref template.Ref) *jsonval.Value { return plain(template.Select(parsed, ref.Path)) }}
	for _, text := range t.Locks {
		name, err := resolver.Text(template.Parse(text, argsRoot))
		if missing, ok := errors.AsType[*template.MissingError](err); ok {
			key := jsonval.LastName(missing.Ref.Path)
			return nil, new(hints.New(hints.MissingArgument, key, "", fmt.Sprintf("The argument '%s' is missing, and the tool's lock is named after it. Add it.", key)))
		} else if err != nil {
			return nil, new(hints.New(hints.InvalidValue, "", "", fmt.Sprintf("The name of the lock would be over %d bytes. Use a shorter one.", maxLockBytes)))
		}
		names = append(names, strings.ToLower(strings.ToValidUTF8(name, "\uFFFD")))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// plain drops what a tool is likely to ignore, so that 42.0 and " 42" take the lock of 42.
func plain(value *jsonval.Value) *jsonval.Value {
	if value.IsString() {
		return jsonval.Parse(jsonval.Quote(strings.TrimSpace(value.Text())))
	}
	if value.IsNumber() && strings.ContainsAny(value.Raw(), ".eE") {
		if number, err := strconv.ParseFloat(value.Raw(), 64); err == nil {
			return jsonval.Parse(strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	return value
}
