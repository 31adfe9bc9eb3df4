package smtptool

import (
	"context"
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"
)

// leastLimit is how many recipients every server must take in one transaction.
const leastLimit = 100

// delivery is one try at a mail, in as many SMTP transactions as the server needs.
type delivery struct {
	*sender
	message *message
	// sent have the mail, from this try or an earlier one. The others wait, or were refused for good.
	sent, waiting []string
	refused       []error
	// unanswered is set when the server may have taken the mail without saying so.
	unanswered bool
}

// run returns what kept the mail from those that still wait.
func (d *delivery) run(ctx context.Context) error {
	for {
		had := len(d.sent)
		err := d.converse(ctx)
		// A server may also limit what one connection carries.
		if err == nil || d.unanswered || len(d.sent) == had {
			return err
		}
	}
}

func (d *delivery) converse(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	session, err := d.open(ctx, d.message)
	for err == nil && len(d.waiting) > 0 {
		err = d.transact(session)
	}
	if err == nil || replyCode(err) != 0 {
		// How the server takes our leave does not matter.
		defer time.AfterFunc(time.Second, hangUp).Stop()
		if session != nil {
			_ = session.Quit()
		}
	}
	return err
}

// transact sends the mail to as many of those that wait as the server takes at once.
func (d *delivery) transact(session *smtp.Client) error {
	if err := session.Mail(path(d.from)); err != nil {
		return err
	}
	taken, err := d.offerRecipients(session)
	if err != nil || len(taken) == 0 {
		return err
	}
	data, err := session.Data()
	if err != nil {
		return err
	}
	// A server drops a mail whose closing dot never came.
	if _, err := d.message.WriteTo(data); err != nil {
		return err
	}
	if err := data.Close(); err != nil {
		d.unanswered = replyCode(err) == 0
		return err
	}
	d.sent, d.waiting = append(d.sent, taken...), without(d.waiting, taken)
	return nil
}

func (d *delivery) offerRecipients(session *smtp.Client) (taken []string, later error) {
	for _, to := range slices.Clone(d.waiting) {
		err := session.Rcpt(to)
		switch code := replyCode(err); {
		case err == nil:
			taken = append(taken, to)
		case code == 0:
			return nil, err
		case tooMany(err, len(taken)):
			return taken, nil
		case code/100 == 5:
			d.refused, d.waiting = append(d.refused, fmt.Errorf("%s: %w", to, err)), without(d.waiting, []string{to})
		case len(d.sent) == 0 || code == 421:
			// While nobody has the mail, a later try can send it to all, and to nobody twice.
			return nil, fmt.Errorf("%s: %w", to, err)
		default:
			later = fmt.Errorf("%s: %w", to, err)
		}
	}
	if len(taken) > 0 {
		return taken, nil
	}
	return nil, later
}

// tooMany reports whether a reply to RCPT is about the number of recipients, and not about this one.
func tooMany(err error, taken int) bool {
	text := strings.ToLower(err.Error())
	switch code := replyCode(err); {
	case taken == 0 || strings.Contains(text, "4.2.2") || strings.Contains(text, "5.2.2"): // a full mailbox
		return false
	case code == 452:
		return true
	case code == 552 && taken >= leastLimit: // the code of RFC 821
		return true
	}
	return strings.Contains(text, ".5.3 ") || strings.Contains(text, "too many recipients")
}

// replyCode is 0 for an error that is no reply of the server's.
func replyCode(err error) int {
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code
	}
	return 0
}

func without(all, some []string) []string {
	gone := map[string]bool{}
	for _, to := range some {
		gone[to] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(to string) bool { return gone[to] })
}
