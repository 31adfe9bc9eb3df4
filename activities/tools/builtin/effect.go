package builtin

import (
	"cmp"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func effectTool() *tools.Tool {
	return privateTool("effect.stage",
		"Queue a message, such as an email, that is sent only after commit and is dropped if the step is undone.",
		schema(`"channel"`, `"channel":{"type":"string","minLength":1},"payload":{"description":"Any JSON; for an email, to, subject and text."},`+
			`"idempotency_key":{"type":["string","null"],"description":"A transaction sends one effect per key. Made if absent."}`),
		stageEffect)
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
