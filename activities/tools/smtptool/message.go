package smtptool

import (
	"crypto/sha256"
	"fmt"
	netmail "net/mail"

	"github.com/wneessen/go-mail"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// message is a mail and its envelope.
type message struct {
	*mail.Msg
	// recipients are paths, each once.
	recipients []string
	// international is an address that only a server with SMTPUTF8 takes, if there is one.
	international string
}

var addressFields = map[string]mail.AddrHeader{"to": mail.HeaderTo, "cc": mail.HeaderCc, "bcc": mail.HeaderBcc, "reply_to": mail.HeaderReplyTo}

func badField(category hints.Category, field, format string, args ...any) *hints.Hint {
	return new(hints.New(category, field, "", fmt.Sprintf(format, args...)+". Correct the payload and send the step again."))
}

// compose makes the mail of a payload. An unknown field is refused, so that no
// mail leaves without a part that its author meant it to have.
func compose(from *netmail.Address, call tools.Call) (*message, *hints.Hint) {
	payload := jsonval.Parse(call.Args)
	if !payload.IsObject() {
		return nil, badField(hints.InvalidValue, "payload", "A mail's payload is an object with 'to', 'subject' and 'text'")
	}
	m := &message{Msg: mail.NewMsg(mail.WithNoDefaultUserAgent())}
	m.address(mail.HeaderFrom, from)
	// The same for every try, so that mailboxes can drop a second copy. A key
	// that an agent chose is unique only within its transaction.
	id := sha256.Sum256([]byte(call.Transaction + "\x00" + call.Key))
	_, domain := split(from.Address)
	m.SetMessageIDWithValue(fmt.Sprintf("%x@%s", id[:16], domain))

	texts, listed := map[string]string{}, map[string]bool{}
	for _, field := range payload.Members() {
		switch name := field.Name; {
		case field.IsNull():
		case addressFields[name] != "":
			list, err := addresses(field.Value)
			if err != nil {
				return nil, badField(hints.InvalidValue, name, "'%s' is not a list of mail addresses: %v", name, err)
			}
			m.address(addressFields[name], list...)
			for _, address := range list {
				if to := path(address); name != "reply_to" && !listed[to] {
					m.recipients, listed[to] = append(m.recipients, to), true
				}
			}
		case name != "subject" && name != "text" && name != "body" && name != "html":
			return nil, badField(hints.InvalidValue, name, "A mail has no field '%.40s'; it has to, cc, bcc, reply_to, subject, text (or body) and html", name)
		case field.IsObject() || field.IsList():
			return nil, badField(hints.InvalidValue, name, "'%s' must be text", name)
		default:
			texts[name] = field.Text()
		}
	}
	if len(m.recipients) == 0 {
		return nil, badField(hints.MissingArgument, "to", "A mail needs 'to', 'cc' or 'bcc'")
	}
	if texts["text"] != "" && texts["body"] != "" {
		return nil, badField(hints.InvalidValue, "body", "Give 'text' or 'body', not both")
	}
	m.SetGenHeaderPreformatted(mail.HeaderSubject, subjectHeader(texts["subject"]))
	m.setBody(texts["text"]+texts["body"], texts["html"])
	return m, nil
}

func (m *message) address(header mail.AddrHeader, list ...*netmail.Address) {
	for _, address := range list {
		if !isASCII(address.Address) {
			m.international = address.Address
		}
	}
	if len(list) > 0 {
		m.SetAddrHeaderFromMailAddress(header, list...)
	}
}

func (m *message) setBody(text, html string) {
	if text == "" && html != "" {
		m.SetBodyString(mail.TypeTextHTML, html)
		return
	}
	m.SetBodyString(mail.TypeTextPlain, text)
	if html != "" {
		m.AddAlternativeString(mail.TypeTextHTML, html)
	}
}
