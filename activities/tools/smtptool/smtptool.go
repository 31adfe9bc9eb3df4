// Package smtptool delivers a channel's payloads as mail.
package smtptool

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"slices"
	"strconv"
	"sync"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/loopback"
)

// tlsPort speaks TLS from the first byte. Any other port must offer STARTTLS.
const tlsPort = 465

// Server describes a mail server and the account to send from.
type Server struct {
	// Address is host:port.
	Address            string
	From               string
	Username, Password string
	Secrets            *remote.Secrets
}

type sender struct {
	Server
	host string
	port int
	from *netmail.Address
	// local servers need no TLS, and their certificates are not checked: nothing
	// leaves the machine, and they seldom have one for "localhost".
	local bool
	// unfinished has, for each mail that may have gone to some, the paths of those who surely have it.
	unfinished sync.Map
}

// New returns the action that sends Call.Args as one mail. It is a tools.Checker. Its errors quote no setting.
func New(server Server) (tools.Action, error) {
	s, err := newSender(server)
	if err != nil {
		return nil, err
	}
	return server.Secrets.Checked(server.Secrets.Guard(s.send), s.check), nil
}

func newSender(server Server) (*sender, error) {
	host, portText, _ := net.SplitHostPort(server.Address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || host == "" {
		return nil, errors.New("the address must be host:port, such as mail.example.com:587")
	}
	from, err := netmail.ParseAddress(server.From)
	if err != nil || makeDeliverable(from) != nil {
		return nil, errors.New(`"from" must be one mail address`)
	}
	if (server.Username == "") != (server.Password == "") {
		return nil, errors.New(`give both "username" and "password", or neither`)
	}
	return &sender{Server: server, host: host, port: int(port), from: from, local: loopback.IsLoopback(host)}, nil
}

// service is what hints call the server.
func (s *sender) service() string {
	if s.Secrets.AnyIn(s.Address) {
		return "the mail server"
	}
	return "the mail server " + s.Address
}

func (s *sender) check(call tools.Call) tools.Result {
	if _, hint := compose(s.from, call); hint != nil {
		return tools.Refuse(*hint)
	}
	return tools.Result{}
}

func (s *sender) send(ctx context.Context, call tools.Call) tools.Result {
	message, hint := compose(s.from, call)
	if hint != nil {
		return tools.Refuse(*hint)
	}
	// Not by its key, which changes when a person has a refused mail sent again.
	mail := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", call.Transaction, call.Step, []byte(call.Args)))
	earlier, known := s.unfinished.LoadOrStore(mail, []string(nil))
	if !known && call.InDoubt && len(message.recipients) > 1 {
		result := tools.Refuse(hints.New(hints.Unknown, "", "",
			"The node has restarted since this mail may have gone to some of its recipients, so it was not sent again. Another retry sends it to all of them."))
		result.Outcome = tools.Unknown
		return result
	}
	had := earlier.([]string)
	d := &delivery{sender: s, message: message, sent: slices.Clone(had), waiting: without(message.recipients, had)}
	result := d.result(ctx, len(had), d.run(ctx))
	if result.Outcome != tools.OK && (result.Outcome == tools.Unknown || call.InDoubt || len(d.sent) > 0) {
		s.unfinished.Store(mail, d.sent)
	} else {
		s.unfinished.Delete(mail)
	}
	return result
}
