package txn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The limits on what callers send.
const (
	MaxArgumentsBytes = 1 << 20
	MaxContextBytes   = 1 << 20
	MaxToolNameBytes  = 128
	MaxIDBytes        = 256
	MaxMetadata       = 64
	MaxMetadataBytes  = 256 << 10
	MaxReasonBytes    = 4 << 10
	MaxBatchSteps     = 1000
	MaxSteps          = 1_000_000
	MaxRequestBytes   = 8 << 20
)

// CheckSize refuses a field that is over its limit.
func CheckSize(field string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", field, size, limit)
	}
	return nil
}

// What every Temporal cluster takes.
const (
	// MaxWorkflowIDBytes is what its PostgreSQL and MySQL schemas hold, though its API takes more.
	MaxWorkflowIDBytes = 255
	// MaxTaskQueueBytes leaves room in that for "agenttx-queue:", or for a partition's prefix and number.
	MaxTaskQueueBytes = 241
	// MaxActivityNameBytes is the default of limit.maxIDLength.
	MaxActivityNameBytes = 1000
)

// CheckNewID refuses an id that some Temporal cluster could not store. A
// transaction that exists may have any id of up to MaxIDBytes.
func CheckNewID(id string) error {
	if strings.Contains(id, "\x00") {
		return errors.New("transaction_id has a NUL character, which PostgreSQL cannot store")
	}
	return CheckSize("transaction_id", len(id), MaxWorkflowIDBytes)
}

// CheckOnFailure refuses an unknown value of on_failure.
func CheckOnFailure(value string) error {
	if value != "" && value != OnFailureRewind && value != OnFailureReport {
		return fmt.Errorf("on_failure must be %q or %q, not %.40q", OnFailureRewind, OnFailureReport, value)
	}
	return nil
}

// Check says what is wrong with a start input.
func (s Start) Check() error {
	if len(s.Metadata) > MaxMetadata {
		return fmt.Errorf("metadata has %d entries, and the limit is %d", len(s.Metadata), MaxMetadata)
	}
	if !slices.Contains([]string{"", OnConflictKeep, OnConflictAbort}, s.Policy.OnConflict) {
		return fmt.Errorf("on_conflict must be %q or %q, not %.40q", OnConflictKeep, OnConflictAbort, s.Policy.OnConflict)
	}
	size := 0
	//workflowcheck:ignore a sum is the same in any order
	for key, value := range s.Metadata {
		size += len(key) + len(value)
	}
	return cmp.Or(
		CheckSize("agent_id", len(s.AgentID), MaxIDBytes),
		CheckSize("metadata", size, MaxMetadataBytes),
		s.Rules(Rules{Limits: Limits{BudgetFactor: 1}}).Limits.Validate(),
		CheckOnFailure(s.Policy.OnFailure),
		checkSteps(s.Steps),
	)
}

// Check says what is wrong with a call, whatever the state of its transaction.
func (c *Call) Check(kind Kind) error {
	var err error
	switch {
	case kind == OneStep:
		err = checkStep(c.Step)
	case c.OnlyStep != 0 && c.ToStep != 0:
		err = errors.New("give to_step or only_step, and not both")
	case kind == Steps && (len(c.Steps) == 0 || len(c.Steps) > MaxBatchSteps):
		err = fmt.Errorf("a batch has 1 to %d steps, not %d", MaxBatchSteps, len(c.Steps))
	case kind == Steps:
		err = checkSteps(c.Steps)
	}
	return cmp.Or(err,
		CheckSize("call_id", len(c.CallID), MaxIDBytes),
		CheckSize("request_id", len(c.RequestID), MaxIDBytes),
		CheckSize("reason", len(c.Reason), MaxReasonBytes),
	)
}

func checkSteps(steps []Step) error {
	for i, step := range steps {
		if err := checkStep(step); err != nil {
			return fmt.Errorf("steps[%d]: %w", i, err)
		}
	}
	return nil
}

func checkStep(step Step) error {
	if step.Tool == "" {
		return fmt.Errorf("tool_name is missing")
	}
	return cmp.Or(
		CheckSize("tool_name", len(step.Tool), MaxToolNameBytes),
		CheckArguments(step.Arguments),
		CheckSize("raw_context", len(step.Context), MaxContextBytes),
		CheckOnFailure(step.OnFailure),
	)
}

// CheckArguments refuses arguments, valid JSON or not, that are too large or too deep.
func CheckArguments[T ~string | ~[]byte](text T) error {
	err := CheckSize("arguments_json", len(text), MaxArgumentsBytes)
	if err == nil && jsonval.TooDeep(text) {
		err = fmt.Errorf("arguments_json is nested deeper than the limit of %d", jsonval.MaxDepth)
	}
	return err
}
