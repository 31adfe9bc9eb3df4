package smtptool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// result says how a delivery ended. had is how many had the mail before it.
func (d *delivery) result(ctx context.Context, had int, err error) tools.Result {
	if err == nil && d.refused == nil {
		return tools.Done(jsonval.Object("message_id", jsonval.Quote(d.message.GetMessageID())))
	}
	result := tools.Result{Outcome: tools.Refused}
	var causes []string
	for _, refusal := range d.refused {
		causes = append(causes, "It refused "+refusal.Error())
	}
	if err != nil {
		result = d.failed(ctx, err)
		if len(d.sent) == 0 && d.refused == nil {
			return result
		}
		state := "Not sent to"
		if d.unanswered {
			state = "In doubt for"
		}
		causes = append(causes, fmt.Sprintf("%s %s: %s", state, names(d.waiting), result.Error))
	}
	if len(d.sent) > had {
		// Retry and Refused would say that nothing has left, and a restart forgets who has it.
		result.Outcome = tools.Unknown
	}
	result.Error = fmt.Sprintf("The server has the mail for %d of %d recipients. %s.", len(d.sent), len(d.message.recipients), strings.Join(causes, ". "))
	if len(d.sent) > 0 {
		result.Error += " A retry leaves out those who have it."
	}
	result.Hint = d.hint(hints.Unknown, result.Error)
	return result
}

// failed reads an error as if the mail had gone to nobody.
func (d *delivery) failed(ctx context.Context, err error) tools.Result {
	if server, ok := errors.AsType[*unfit](err); ok {
		return tools.Refuse(*d.hint(server.category, fmt.Sprintf("Nothing was sent: %s %s.", d.service(), server.why)))
	}
	switch code := replyCode(err); {
	case d.unanswered:
		return remote.NoAnswer(ctx, d.service(), err)
	case code == 0:
		return remote.NotConnected(d.service(), err)
	case code/100 == 5:
		return tools.Result{Outcome: tools.Refused, Error: "SMTP: " + err.Error()}
	}
	return tools.Result{Outcome: tools.Retry, Error: "SMTP: " + err.Error()}
}

// hint masks first, since a long hint loses its middle, and with it perhaps half of a secret.
func (d *delivery) hint(category hints.Category, sentence string) *hints.Hint {
	return new(hints.New(category, "", "", d.Secrets.Mask(sentence)))
}

func names(recipients []string) string {
	const shown = 20
	if len(recipients) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(recipients[:shown], ", "), len(recipients)-shown)
	}
	return strings.Join(recipients, ", ")
}
