package workflows

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Converter is the data converter of a node's Temporal client. It is the
// default one, except that it leaves <, > and & in users' JSON as they are.
func Converter() converter.DataConverter {
	return converter.NewCompositeDataConverter(
		converter.NewNilPayloadConverter(),
		converter.NewByteSlicePayloadConverter(),
		converter.NewProtoJSONPayloadConverter(),
		converter.NewProtoPayloadConverter(),
		plainJSON{converter.NewJSONPayloadConverter()},
	)
}

type plainJSON struct {
	*converter.JSONPayloadConverter
}

func (c plainJSON) ToPayload(value any) (*commonpb.Payload, error) {
	data, err := jsonval.Marshal(value)
	return &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(c.Encoding())}, Data: data}, err
}

// fields are what each kind of call may give.
var fields = map[Kind][]string{
	Step:     {"step_id", "tool_name", "arguments", "raw_context", "call_id", "replay", "replaces", "update_copies", "careful", "literal", "on_failure", "tool", "model"},
	Steps:    {"step_id", "steps", "careful"},
	Commit:   {"careful"},
	Rollback: {"to_step", "reason"},
}

var commonFields = []string{"transaction_id", "request_id", "gateway"}

// Decode reads plain JSON, or nothing, and refuses an unknown field by name.
//
//workflowcheck:ignore decoding depends on the text alone
func Decode(data []byte, into any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("the input must be a JSON object, not a %s", mismatch.Value)
		}
		return fmt.Errorf("%s cannot be a %s", strings.TrimPrefix(mismatch.Field, "Step."), mismatch.Value)
	} else if err != nil {
		return fmt.Errorf("the input cannot be read: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if decoder.More() {
		return errors.New("the input has more than one JSON value")
	}
	return nil
}

//workflowcheck:ignore decoding depends on the text alone
func decodeCall(kind Kind, data []byte) (Call, error) {
	var call Call
	allowed, known := fields[kind]
	if !known {
		return call, fmt.Errorf("there is no signal %.40q: send step, steps, commit or rollback", kind)
	}
	if err := Decode(data, &call); err != nil {
		return call, err
	}
	for _, member := range jsonval.Parse(data).Members() {
		if !slices.Contains(allowed, member.Name) && !slices.Contains(commonFields, member.Name) {
			return call, fmt.Errorf("%s has no field %.40q", kind, member.Name)
		}
	}
	return call, call.Check(kind)
}

// encode is for our own types, which always encode.
//
//workflowcheck:ignore none of them has a map
func encode(value any) json.RawMessage {
	data, err := jsonval.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// list is the call's steps.
func (c *Call) list(kind Kind) []activities.Step {
	if kind == Step {
		return []activities.Step{c.Step}
	}
	return c.Steps
}

// Digest is equal for a call and its unchanged repeat. A call with a call id is known by its tool and arguments.
//
//workflowcheck:ignore a hash depends on its input alone
func (c *Call) Digest(kind Kind) string {
	same := Call{StepID: c.StepID, Step: c.Step, Replay: c.Replay, Steps: c.Steps, ToStep: c.ToStep}
	if c.CallID != "" {
		same = Call{CallID: c.CallID, Step: activities.Step{Tool: c.Tool, Arguments: c.Arguments}}
	}
	same.Replaces, same.UpdateCopies = c.Replaces, c.UpdateCopies
	sum := sha256.Sum256(append(encode(same), kind...))
	return hex.EncodeToString(sum[:16])
}

// Park takes the content out of a call that is too large for a history, and
// returns what must be stored under its digest. It returns nil for a small call.
func (c *Call) Park(kind Kind, stamp *Stamp) *activities.Park {
	const maxInlineBytes = 32 << 10
	steps, size := c.list(kind), 0
	names := make([]activities.Step, len(steps))
	for i, step := range steps {
		names[i].Tool, names[i].Model = step.Tool, step.Model
		size += len(step.Arguments) + len(step.Context) + len(step.Declared.GetInputSchemaJson())
	}
	if size <= maxInlineBytes {
		return nil
	}
	if stamp.Parked = true; kind == Step {
		c.Step = names[0]
	} else {
		c.Steps = names
	}
	return &activities.Park{Name: stamp.Digest, Steps: steps}
}
