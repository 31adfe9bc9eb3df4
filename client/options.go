package client

import pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"

// StepOption changes how one step runs.
type StepOption func(*pb.ExecuteStepRequest)

// Replaces undoes step and the later ones, runs this step in its place, and
// replays the rest, a failed call too.
func Replaces(step uint32) StepOption {
	return func(r *pb.ExecuteStepRequest) { r.Replaces = step }
}

// Replay asks the node, if this step succeeds, to run again the calls that the
// last jump or backtrack undid.
func Replay() StepOption { return func(r *pb.ExecuteStepRequest) { r.Replay = true } }

// UpdateCopies goes with [Replaces] or [Replay]. Where a replayed call has an
// old value typed in, the node puts in the new one instead of stopping there.
func UpdateCopies() StepOption { return func(r *pb.ExecuteStepRequest) { r.UpdateCopies = true } }

// TextReferences has the node take ${steps.1.id} in a string as a reference.
// Without it, only a [Ref] is one.
func TextReferences() StepOption { return func(r *pb.ExecuteStepRequest) { r.Literal = false } }

// ReportOnly makes a failure of this step just an answer: no other step is undone.
func ReportOnly() StepOption { return func(r *pb.ExecuteStepRequest) { r.OnFailure = "report" } }

// Reasoning stores the agent's own words with the step.
func Reasoning(text string) StepOption {
	return func(r *pb.ExecuteStepRequest) { r.RawContext = text }
}
