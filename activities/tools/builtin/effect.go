package builtin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const stageName = "effect.stage"

func effectTool() *tools.Tool {
	return privateTool(stageName,
		"Queue a message, such as an email, that is sent only after commit and is dropped if the step is undone.", effectSchema(""), stageEffect)
}

func effectSchema(moreOfChannel string) *tools.Schema {
	return schema(`"channel"`, `"channel":{"type":"string","minLength":1`+moreOfChannel+`},"payload":{"description":"Any JSON; for an email, to, subject and text."},`+
		`"idempotency_key":{"type":["string","null"],"description":"A transaction sends one effect per key. Made if absent."}`)
}

// NameChannels lists the node's channels in the schema of effect.stage.
func (s *Set) NameChannels(names []string) {
	if len(names) == 0 {
		return
	}
	list, _ := jsonval.Marshal(names) // strings always encode
	description := jsonval.Quote("One of " + strings.Join(names, ", ") + ". Any other name only adds a line to the outbox file.")
	stage := s.tools[slices.IndexFunc(s.tools, func(tool *tools.Tool) bool { return tool.Name == stageName })]
	stage.Schema = tools.MustSchema(string(effectSchema(`,"description":` + description + `,"examples":` + string(list)).JSON))
}

func stageEffect(r request) ([]byte, error) {
	channel, err := r.arg("channel").asName()
	if err != nil {
		return nil, err
	}
	key, err := r.arg("idempotency_key").asName()
	if err != nil {
		return nil, err
	}
	key = cmp.Or(key, r.Key)
	r.Data.Stage(channel, key, []byte(r.arg("payload").orNull()))
	return jsonval.Object("staged", "true", "channel", jsonval.Quote(channel), "idempotency_key", jsonval.Quote(key)), nil
}
