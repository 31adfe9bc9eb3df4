package tools

import (
	"errors"
	"fmt"
	"slices"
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
	resolver := template.Resolver{MaxBytes: maxLockBytes, Lookup: func(ref template.Ref) *jsonval.Value { return template.Select(parsed, ref.Path) }}
	for _, text := range t.Locks {
		name, err := resolver.Text(template.Parse(text, argsRoot))
		if missing, ok := errors.AsType[*template.MissingError](err); ok {
			key := jsonval.LastName(missing.Ref.Path)
			return nil, new(hints.New(hints.MissingArgument, key, "", fmt.Sprintf("The argument '%s' is missing, and the tool's lock is named after it. Add it.", key)))
		} else if err != nil {
			return nil, new(hints.New(hints.InvalidValue, "", "", fmt.Sprintf("The name of the lock would be over %d bytes. Use a shorter one.", maxLockBytes)))
		}
		names = append(names, strings.ToValidUTF8(name, "\uFFFD"))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
