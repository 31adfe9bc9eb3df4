package smtptool

import (
	"crypto/sha256"
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// compose makes the mail of a payload. An unknown field is refused, so that no
// mail leaves without a part that its author meant it to have.
func compose(from *netmail.Address, call tools.Call) (*mail.Msg, error) {
	payload := jsonval.Parse(call.Args)
	if !payload.IsObject() {
		return nil, errors.New("a mail's payload is an object with 'to', 'subject' and 'text'")
	}
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.FromMailAddress(from)
	// The same for every try, so that mailboxes can drop a second copy. A key
	// that an agent chose is unique only within its transaction.
	id := sha256.Sum256([]byte(call.Transaction + "\x00" + call.Key))
	message.SetMessageIDWithValue(fmt.Sprintf("%x%s", id[:16], from.Address[strings.LastIndex(from.Address, "@"):]))

	headers := map[string]mail.AddrHeader{"to": mail.HeaderTo, "cc": mail.HeaderCc, "bcc": mail.HeaderBcc, "reply_to": mail.HeaderReplyTo}
	texts := map[string]string{}
	for _, field := range payload.Members() {
		switch name := field.Name; {
		case field.IsNull():
		case headers[name] != "":
			list, err := addresses(field.Value)
			if err != nil {
				return nil, fmt.Errorf("'%s' is not a list of mail addresses: %w", name, err)
			}
			if len(list) > 0 {
				message.SetAddrHeaderFromMailAddress(headers[name], list...)
			}
		case name != "subject" && name != "text" && name != "body" && name != "html":
			return nil, fmt.Errorf("a mail has no field '%s'; it has to, cc, bcc, reply_to, subject, text (or body) and html", name)
		case field.IsObject() || field.IsList():
			return nil, fmt.Errorf("'%s' must be text", name)
		default:
			texts[name] = field.Text()
		}
	}
	if _, err := message.GetRecipients(); err != nil {
		return nil, errors.New("a mail needs 'to', 'cc' or 'bcc'")
	}
	if texts["text"] != "" && texts["body"] != "" {
		return nil, errors.New("give 'text' or 'body', not both")
	}
	message.Subject(strings.Join(strings.Fields(texts["subject"]), " "))
	text, html := texts["text"]+texts["body"], texts["html"]
	if text == "" && html != "" {
		message.SetBodyString(mail.TypeTextHTML, html)
		return message, nil
	}
	message.SetBodyString(mail.TypeTextPlain, text)
	if html != "" {
		message.AddAlternativeString(mail.TypeTextHTML, html)
	}
	return message, nil
}

// addresses reads a list of addresses, or one text with commas between them.
func addresses(value *jsonval.Value) (all []*netmail.Address, err error) {
	items := []jsonval.Member{{Value: value}}
	if value.IsList() {
		items = value.Members()
	}
	for _, item := range items {
		text := strings.TrimSpace(item.Text())
		if text == "" {
			continue
		}
		if strings.ContainsAny(text, "\r\n") {
			return nil, errors.New("it holds a line break")
		}
		list, err := netmail.ParseAddressList(text)
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return all, nil
}
