// Package errinfo tells apart refusals that share a code. It carries their
// reason in a google.rpc.ErrorInfo detail, so that no program need read a message.
package errinfo

import (
	"errors"
	"strconv"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
)

// Reason is why a call was refused. It is in histories and in the API, so a released one keeps its name.
type Reason string

const (
	// WrongStep means that the step id is not the next one.
	WrongStep Reason = "WRONG_STEP"
	// CallIDReused means that the call id belongs to another tool or other arguments.
	CallIDReused Reason = "CALL_ID_REUSED"
	// CallUndone means that the call id's step ran, and has since been undone.
	CallUndone Reason = "CALL_UNDONE"
	// NotOffered means that a replacement would cross outside writes. Sent again, it does.
	NotOffered Reason = "NOT_OFFERED"
	// StepsMissing means that a commit would leave out steps that were taken back.
	StepsMissing Reason = "STEPS_MISSING"
	// FileTaken means that a commit met a file that was used while the transaction was idle. It is still open.
	FileTaken Reason = "FILE_TAKEN"
	// StaleStep means that a commit met a conflict, and the transaction is still open.
	StaleStep Reason = "STALE_STEP"
	// Held means that another caller has kept the hold for as long as this one would wait.
	Held Reason = "HELD"
	// DiffChanged means that the transaction no longer has the diff that was named.
	DiffChanged Reason = "DIFF_CHANGED"
	// Returned means that an approved transaction could not commit, and is open again.
	Returned Reason = "RETURNED"
)

const (
	domain       = "agenttx"
	nextStepKey  = "next_step_id"
	staleStepKey = "stale_step"
)

// Info is what a program can know of a refusal besides its code. Most have the zero value.
type Info struct {
	Reason Reason `json:"reason,omitempty"`
	// NextStep goes with WrongStep and StepsMissing.
	NextStep uint32 `json:"next_step_id,omitempty"`
	// StaleStep is the step to replace.
	StaleStep uint32 `json:"stale_step,omitempty"`
}

// AddTo puts the info in err's details, if it has a reason, and returns err.
func (i Info) AddTo(err *connect.Error) error {
	if i.Reason == "" {
		return err
	}
	message := &errdetails.ErrorInfo{Domain: domain, Reason: string(i.Reason), Metadata: map[string]string{}}
	for key, step := range map[string]uint32{nextStepKey: i.NextStep, staleStepKey: i.StaleStep} {
		if step != 0 {
			message.Metadata[key] = strconv.FormatUint(uint64(step), 10)
		}
	}
	detail, _ := connect.NewErrorDetail(message) // ASCII always encodes
	err.AddDetail(detail)
	return err
}

// Of returns the info in an error of the API, or the zero value.
func Of(err error) Info {
	coded, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return Info{}
	}
	for _, detail := range coded.Details() {
		value, _ := detail.Value() // one of an unknown type is not ours
		if message, _ := value.(*errdetails.ErrorInfo); message.GetDomain() == domain {
			next, _ := strconv.ParseUint(message.Metadata[nextStepKey], 10, 32) // 0 if absent
			stale, _ := strconv.ParseUint(message.Metadata[staleStepKey], 10, 32)
			return Info{Reason(message.Reason), uint32(next), uint32(stale)}
		}
	}
	return Info{}
}
