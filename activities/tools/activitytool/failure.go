package activitytool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// resultTooLarge is how the SDKs and the server fail an activity that has returned.
var resultTooLarge = lazy.Regexp(`TMPRL1103|(?i)result exceeds size limit`)

func (a Activity) failed(ctx context.Context, err error) tools.Result {
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return tools.Result{Outcome: tools.Unknown, Error: "connection lost: Temporal has no record of the try"}
	}
	activity, ran := errors.AsType[*temporal.ActivityError](err)
	if late, ok := errors.AsType[*temporal.ApplicationError](err); !ran && ok && late.Type() == tooLate {
		return a.notTaken()
	} else if !ran {
		return remote.NoAnswer(ctx, service, err)
	}
	if resultTooLarge().MatchString(activity.Unwrap().Error()) {
		return tools.Result{Outcome: tools.OK, TooLarge: true}
	}
	switch cause := activity.Unwrap().(type) { //nolint:errorlint // What the activity's own error wraps does not decide.
	case *temporal.TimeoutError:
		if cause.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			return a.notTaken()
		}
		return remote.NoAnswer(ctx, service, context.DeadlineExceeded)
	case *temporal.ApplicationError:
		text := describe(cause)
		return a.Outcomes.Judge(remote.Answer{Body: []byte(text)}, judge(cause, text))
	case *temporal.PanicError:
		return tools.Result{Outcome: tools.Unknown, Error: "panic: " + cause.Error()}
	default:
		return tools.Result{Outcome: tools.Unknown, Error: cause.Error()}
	}
}

var (
	// cutOff are the types of error, in each SDK's language, of a wait that ended while its work may go on.
	cutOff = lazy.Regexp(`(?:^|\.)(?:(?:Socket|Read|Write|Http)?Timeout(?:Error|Exception)?|(?:deadlineExceeded|timeout)Error|` +
		`(?:Cancell?ed|Abort)(?:Error|Failure)|(?:Cancellation|Interrupted|(?:Task|Operation)Canceled)Exception|\w*WorkerShutdown\w*)$`)
	// unreturned is how the SDKs fail an activity whose result they cannot encode.
	unreturned = lazy.Regexp(`(?i)unable to encode|is not JSON serializable|has no known converter|Unable to convert .* to payload`)
)

// hiddenMessage stands in a failure whose words a codec has encoded.
const hiddenMessage = "Encoded failure"

// judge goes by the types of an activity's error and its causes, and only then by its words.
func judge(reported *temporal.ApplicationError, text string) tools.Result {
	for err := error(reported); err != nil; err = errors.Unwrap(err) {
		switch cause := err.(type) { //nolint:errorlint // The loop unwraps.
		case *temporal.TimeoutError, *temporal.CanceledError, *temporal.TerminatedError:
			return tools.Result{Outcome: tools.Unknown, Unanswered: true}
		case *temporal.PanicError:
			return tools.Result{Outcome: tools.Unknown}
		case *temporal.ApplicationError:
			if cutOff().MatchString(cause.Type()) || cause.Message() == context.Canceled.Error() {
				return tools.Result{Outcome: tools.Unknown, Unanswered: true}
			}
		}
	}
	if reported.Message() == hiddenMessage || unreturned().MatchString(text) {
		return tools.Result{Outcome: tools.Unknown}
	}
	return tools.Reported(text)
}

func (a Activity) notTaken() tools.Result {
	hint := hints.New(hints.ConnectionFailure, "", "", fmt.Sprintf(
		"No worker on task queue '%s' took activity '%s' in time. Send the step again once one is running.", a.TaskQueue, a.Name))
	return tools.Result{Outcome: tools.Retry, Error: hint.Text, Hint: &hint}
}

var className = lazy.Regexp(`^[A-Z]|\.`)

// describe is an error as its author wrote it, without the SDK's remarks.
func describe(err *temporal.ApplicationError) string {
	text := err.Message()
	if className().MatchString(err.Type()) {
		text = err.Type() + ": " + text
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err.Unwrap()); ok && !strings.Contains(text, cause.Message()) {
		text += ": " + describe(cause)
	}
	return text
}
