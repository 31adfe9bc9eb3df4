package txn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// fields are what each kind of call may give.
var fields = map[Kind][]string{
	OneStep:  {"step_id", "tool_name", "arguments", "raw_context", "call_id", "replay", "replaces", "update_copies", "careful", "literal", "on_failure", "tool", "model"},
	Steps:    {"step_id", "steps", "careful"},
	Commit:   {"careful", "keep_work"},
	Rollback: {"to_step", "only_step", "reason"},
}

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

// Message is a signal or an update, as it came to a workflow.
type Message struct {
	Name  string `json:"name"`
	Input []byte `json:"input,omitempty"`
	// Update is an update's id, and is empty for a signal.
	Update string `json:"update,omitempty"`
}

// Request reads a message to a transaction. One that cannot be read has a Fault.
func (m Message) Request(transaction string) *Request {
	kind, by := Kind(fmt.Sprintf("%.40s", m.Name)), ByUpdate
	if m.Update == "" {
		by = BySignal
	}
	call, err := decodeCall(kind, m.Input)
	if err == nil && call.TransactionID != "" && call.TransactionID != transaction {
		err = fmt.Errorf("transaction_id %.80q is not this workflow's id", call.TransactionID)
	}
	if err != nil {
		return &Request{Kind: kind, By: by, Update: m.Update, Fault: err.Error()}
	}
	call.RequestID = cmp.Or(call.RequestID, m.Update)
	request := NewRequest(kind, call, by)
	request.Update = m.Update
	return request
}

func decodeCall(kind Kind, data []byte) (Call, error) {
	var call Call
	allowed, known := fields[kind]
	if !known {
		return call, fmt.Errorf("there is no signal %q: send step, steps, commit or rollback", kind)
	}
	if err := Decode(data, &call); err != nil {
		return call, err
	}
	for _, member := range jsonval.Parse(data).Members() {
		if !slices.Contains(allowed, member.Name) && member.Name != "transaction_id" && member.Name != "request_id" {
			return call, fmt.Errorf("%s has no field %.40q", kind, member.Name)
		}
	}
	return call, call.Check(kind)
}
