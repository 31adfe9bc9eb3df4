// Package smtptool delivers a channel's payloads as mail.
package smtptool

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	netmail "net/mail"
	"slices"
	"strconv"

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
	var had []string
	_ = json.Unmarshal(call.Partial, &had) // there is none at the first try
	d := &delivery{sender: s, message: message, sent: slices.Clone(had), waiting: without(message.recipients, had)}
	result := d.result(ctx, len(had), d.run(ctx))
	if result.Outcome != tools.OK && len(d.sent) > 0 {
		result.Partial, _ = json.Marshal(d.sent) // strings always encode
	}
	return result
}
