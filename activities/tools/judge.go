package tools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/errfacts"
)

// verdict is what an error proves. Of two failures, the greater verdict counts.
type verdict int

const (
	noVerdict verdict = iota
	// again is an answer that asks for another try.
	again
	// unsent is a connection that was never made.
	unsent
	// contended is a refusal that an earlier try may have caused.
	contended
	declined
	// answered is work that may have happened, and is over.
	answered
	// lost and timedOut may yet land.
	lost
	timedOut

	// These two are only in the tables, for errors that do not say enough by themselves.
	// troubled is a failure before or after sending, and unparsed is data that was not as expected.
	troubled
	unparsed
)

// Reported is the result of an error of which there is only the text, as from
// an activity or an MCP tool. The rules are those of Failed.
func Reported(errorText string) Result { return Failed("", errorText, nil) }

// Failed is the result of a function's error. marked is the outcome that the
// function gave it, if any. Otherwise its facts decide, and only then its wording.
func Failed(marked Outcome, errorText string, facts *errfacts.Facts) Result {
	found := judge(facts)
	if found == noVerdict {
		found = byWording(errorText)
	}
	result := Result{Outcome: Refused, Error: errorText, Contended: found == contended && marked == ""}
	switch {
	case marked != "":
		result.Outcome = marked
	case found == again:
		result.Outcome = Retry
	case found >= answered:
		result.Outcome = Unknown
	}
	result.Unanswered = result.Outcome == Unknown && found >= lost

	// Hints are made from the text, and explain the innermost cause first.
	if answer := answerIn(facts); answer != nil {
		result.RetryAfter = time.Duration(answer.RetryAfterSecs) * time.Second
		if hints.Status(errorText) != int(answer.HttpStatus) || !strings.Contains(errorText, answer.Body) {
			result.Error += fmt.Sprintf("\nCaused by: HTTP %d: %s", answer.HttpStatus, cmp.Or(answer.Body, answer.Message))
		}
	} else if said := plainWords[found]; said != "" && facts != nil && !slices.Contains(passing, categoryOf(errorText)) {
		result.Error += "\nCaused by: " + said
	}
	return result
}

// For is r as the end of a try of call: a conflict with an earlier try that may still run is no refusal.
func (r Result) For(call Call) Result {
	if r.Contended && r.Outcome == Refused && call.InDoubt {
		r.Outcome = Retry
	}
	return r
}

// Unkept is the result of a function that succeeded, but whose result cannot be stored as it is.
func Unkept(why string) Result {
	hint := hints.New(hints.InvalidValue, "", "", "The call has happened, but its result cannot be kept: "+why+".")
	return Result{Outcome: OK, TooLarge: true, Error: hint.Text, Hint: &hint}
}

// judge weighs an error, its causes, and the errors that were being handled when they were raised.
func judge(facts *errfacts.Facts) verdict {
	if facts == nil {
		return noVerdict
	}
	found := judgeChain(facts)
	if found == noVerdict && hints.Status(facts.Message) == 0 {
		// It may only put the error that it handled into other words.
		found = judge(facts.Earlier)
	}
	return max(found, earlierDoubt(facts))
}

// earlierDoubt is the doubt left by a first try whose handler then failed in another way.
func earlierDoubt(facts *errfacts.Facts) (found verdict) {
	if earlier := facts.Earlier; earlier != nil {
		// Parsing is often tried in one way and then in another.
		found = judge(earlier)
		if found < answered || byName(earlier) == unparsed {
			found = earlierDoubt(earlier)
		}
	}
	for _, cause := range facts.Causes {
		found = max(found, earlierDoubt(cause))
	}
	return found
}

func judgeChain(facts *errfacts.Facts) verdict {
	var below verdict
	for _, cause := range facts.Causes {
		found := judgeChain(cause)
		if found == noVerdict && len(facts.Causes) > 1 {
			found = byWording(cause.Message) // one member of a group does not speak for another
		}
		below = max(below, found)
	}
	switch own := byFacts(facts); {
	case own == unsent:
		return unsent // the timeout or reset under it came while connecting
	case own == troubled && below <= unsent && neverConnected().MatchString(facts.Message),
		own == troubled && below == timedOut && timedOutConnecting().MatchString(facts.Message):
		return unsent
	case own == troubled:
		return cmp.Or(below, lost)
	case own == noVerdict || below >= answered:
		return max(own, below)
	default:
		return own
	}
}

// byFacts reads one error without its causes.
func byFacts(facts *errfacts.Facts) verdict {
	named := byName(facts)
	switch status := facts.HttpStatus; {
	case named == unparsed:
		return byParsing(facts)
	case status >= 300:
		return byStatus(int(status))
	case status != 0 && named == troubled:
		return lost
	case status != 0:
		return cmp.Or(named, answered)
	}
	return cmp.Or(byRPCCode(facts), byMySQLNumber(facts), bySQLState(facts.Sqlstate), named)
}

// byParsing judges data that was not as expected by where it came from.
func byParsing(facts *errfacts.Facts) verdict {
	switch status := cmp.Or(facts.HttpStatus, facts.HeldStatus); {
	case facts.InArguments:
		return declined
	case status != 0:
		return byStatus(int(status))
	case aboutJSON().MatchString(strings.Join(facts.Types, " ") + " " + facts.Message):
		return answered // JSON that is not the caller's is most often an answer
	}
	return noVerdict
}

// answerIn finds the error that has a service's failing answer.
func answerIn(facts *errfacts.Facts) *errfacts.Facts {
	if facts == nil || facts.HttpStatus >= 300 {
		return facts
	}
	for _, cause := range facts.Causes {
		if answer := answerIn(cause); answer != nil {
			return answer
		}
	}
	if judgeChain(facts) == noVerdict {
		return answerIn(facts.Earlier)
	}
	return nil
}
