package trace

import (
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// NameOf names an entry's step.
func NameOf(entry *record.Entry) txn.Name {
	const maxRunes = 48
	name, best := txn.Name{Step: entry.Step, Tool: entry.Call.GetTool()}, 0
	for _, arg := range jsonval.Parse(entry.Call.GetArguments()).Members() {
		if rank := asSubject(arg); rank > best && !hints.HoldsSecret(arg.Name, arg.Text()) {
			name.Subject, best = arg.Text(), rank
		}
	}
	if runes := []rune(name.Subject); len(runes) > maxRunes {
		name.Subject = string(runes[:maxRunes/2]) + "…" + string(runes[len(runes)-maxRunes/2:])
	}
	return name
}

// asSubject ranks an argument by how well it says what a call is about.
func asSubject(arg jsonval.Member) int {
	const maxBytes = 1024
	if len(arg.Raw()) > maxBytes || !linkable(arg.Value) {
		return 0
	}
	parts := words(arg.Name)
	switch {
	case strings.Contains(arg.Text(), "${steps."):
		return 0
	case slices.Contains([]string{"path", "key", "id", "name"}, strings.Join(parts, "_")):
		return 5
	case len(parts) > 1 && slices.Contains([]string{"id", "path", "name", "number"}, parts[len(parts)-1]):
		return 4
	case general(fold(arg.Name)):
		return 1
	case distinctive(arg.Text()):
		return 3
	}
	return 2
}
