package session

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/spelling"
)

// These checks refuse a write while the agent can still correct it.

// senderOf is the tool or channel that a call goes to in the end, and what that gets. It is nil for the outbox file.
func (b *Toolbox) senderOf(tool *tool, args []byte) (*tools.Tool, []byte) {
	if !tool.builtin || tool.Name != "effect.stage" {
		return tool.Tool, args
	}
	staged := jsonval.Parse(args)
	return b.channels[staged.Get("channel").Text()], []byte(cmp.Or(staged.Get("payload").Raw(), "null"))
}

// checkStaged returns a hint for an effect that could not be delivered after the commit.
func (b *Toolbox) checkStaged(tool *tool, call tools.Call) *hints.Hint {
	sender, args := b.senderOf(tool, call.Args)
	if sender == nil {
		return b.refuseNearMiss(jsonval.Parse(call.Args).Get("channel").Text())
	}
	call.Args = args
	if checker, ok := sender.Do.(tools.Checker); ok && sender.Kind == tools.Deferred {
		return checker.Check(call)
	}
	return nil
}

// refuseNearMiss keeps a mail for a misspelt channel from ending in the outbox file.
func (b *Toolbox) refuseNearMiss(channel string) *hints.Hint {
	meant, found := spelling.Nearest(channel, slices.Sorted(maps.Keys(b.channels)))
	if !found {
		return nil
	}
	return new(hints.New(hints.InvalidValue, "channel", channel,
		fmt.Sprintf("There is no channel '%.64s'. Use '%.64s', or for the outbox file a name that is unlike it.", channel, meant)))
}

// refuseMarker returns a hint for arguments that would save a secret's marker in the secret's place.
func (b *Toolbox) refuseMarker(args []byte) *hints.Hint {
	if b.MarkerIn == nil || !bytes.Contains(args, []byte("[env:")) && !bytes.Contains(args, []byte(`\u00`)) {
		return nil
	}
	for node := range jsonval.Parse(args).Walk() {
		marker := b.MarkerIn(node.Field())
		if marker == "" && node.IsString() {
			marker = b.MarkerIn(node.Text())
		}
		if marker != "" {
			return new(hints.New(hints.InvalidValue, node.Name, "", fmt.Sprintf(
				"The value of '%.40s' holds %.40s, which only stands for a hidden value and would be saved in its place. Change just the other parts, or ask a person.",
				node.Name, marker)))
		}
	}
	return nil
}
