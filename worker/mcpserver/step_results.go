package mcpserver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// maxReplayedShown bounds a replay's list, whose length the call does not.
const maxReplayedShown = 100

// stepRefusal says how to go on, if the step that was sent is not the next.
func stepRefusal(sent uint32, err error) result {
	r, info := refusal(err), errinfo.Of(err)
	if info.Reason != errinfo.WrongStep {
		return r
	}
	next := info.NextStep
	r.fields["next_step_id"] = next
	r.message = lines(r.message, fmt.Sprintf("Nothing was run. Next: to add this as a new step, send it with step_id %d.", next))
	if sent < next {
		r.message += fmt.Sprintf(" Step %d has already run and stands; to correct it, send this call with replaces: %[1]d.", sent)
	}
	return r
}

func stepResult(tool string, reply *pb.ExecuteStepResponse) result {
	own := reply.StepId
	if reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS && reply.OutputJson != "" {
		// The step succeeded, and one that was replayed after it failed.
		own -= uint32(len(reply.Replayed)) + 1
	}
	omitted := max(len(reply.Replayed)-maxReplayedShown, 0)
	reply.Replayed = reply.Replayed[omitted:]

	sizes := []int{len(reply.OutputJson)}
	for _, replayed := range reply.Replayed {
		sizes = append(sizes, len(replayed.OutputJson))
	}
	shown := newOutputs(sizes)
	if reply.OutputJson != "" {
		reply.OutputJson = shown.add(succeeded(own, tool, reply.Held), reply.OutputJson)
	}
	for _, replayed := range reply.Replayed {
		step := strings.TrimSuffix(fmt.Sprintf("Step %d (%s)", replayed.StepId, replayed.Name), " ()")
		heading := step + " was replayed"
		if replayed.Held {
			heading = step + " is held for approval"
		}
		replayed.OutputJson = shown.add(heading, replayed.OutputJson)
	}
	r := outcome(reply, shown)
	r.fields = fieldsOf(reply)
	if omitted > 0 {
		r.message = lines(fmt.Sprintf("The first %s are not listed.", count(omitted, "replayed step")), r.message)
	}
	return r
}

func stepsResult(steps []*pb.Step, reply *pb.ExecuteStepsResponse) result {
	var sizes []int
	for _, each := range reply.Results {
		sizes = append(sizes, len(each.OutputJson))
	}
	shown := newOutputs(sizes)
	final := last(reply.Results, &pb.ExecuteStepResponse{})
	for i, each := range reply.Results {
		if each.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
			each.OutputJson = shown.add(succeeded(each.StepId, steps[i].ToolName, each.Held), each.OutputJson)
		}
		if each != final {
			each.Constraints = nil
		}
	}
	r := outcome(final, shown)
	if left := len(steps) - len(reply.Results); left > 0 {
		r.message = lines(fmt.Sprintf("The batch stopped, with %s not run.", count(left, "later step")), r.message)
	}
	final.Message = ""
	r.fields = fieldsOf(reply)
	return r
}

func succeeded(step uint32, tool string, held bool) string {
	if held {
		return fmt.Sprintf("Step %d (%s) is held for approval", step, tool)
	}
	return fmt.Sprintf("Step %d (%s) succeeded", step, tool)
}

// outcome words the reply to a call's last step.
func outcome(reply *pb.ExecuteStepResponse, shown *outputs) result {
	r := result{ran: true, pictures: shown.pictures, detail: lines(shown.lines...), isError: reply.Status == pb.StepStatus_STEP_STATUS_FAILED}
	r.failed = reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS
	if r.failed {
		// Steps that were sent together may count on this one.
		r.rewound = !reply.Reported
		earlier := slices.DeleteFunc(slices.Clone(reply.Constraints), func(hint string) bool { return hint == reply.CleanHint })
		if reply.ContextReset && !r.isError {
			r.detail = lines(r.detail, bullets("Constraints from earlier failures:", earlier))
		}
		if reply.Error == reply.CleanHint {
			reply.Error = ""
		} else if reply.ErrorCategory == "unknown" {
			r.detail = lines(r.detail, "The tool's error: "+reply.Error)
		}
	}
	// What waits behind a replay that stopped would take the place of the step to be corrected.
	r.rewound = r.rewound || reply.ReplayStopped != "" || len(reply.Undone) > 0
	r.message = lines(shown.advice(), reply.Message)
	if !r.failed && !strings.Contains(reply.Message, "\nNext: ") {
		r.message = lines(r.message, goOn(reply.NextStepId))
	}
	return r
}

func goOn(next uint32) string {
	return fmt.Sprintf("Next: step %d, or commit_transaction if the task is done.", next)
}
