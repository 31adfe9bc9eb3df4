// Package smtptool delivers a channel's payloads as mail.
package smtptool

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/textproto"
	"strconv"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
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
	// local servers are spoken to without TLS: nothing leaves the machine, and
	// they seldom have a certificate for "localhost".
	local bool
}

// New returns the action that sends Call.Args as one mail. Its errors quote no setting.
func New(server Server) (tools.Action, error) {
	s, err := newSender(server)
	if err != nil {
		return nil, err
	}
	return server.Secrets.Guard(s.send), nil
}

func newSender(server Server) (*sender, error) {
	host, portText, _ := net.SplitHostPort(server.Address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || host == "" {
		return nil, errors.New("the address must be host:port, such as mail.example.com:587")
	}
	from, err := netmail.ParseAddress(server.From)
	if err != nil {
		return nil, errors.New(`"from" must be one mail address`)
	}
	if (server.Username == "") != (server.Password == "") {
		return nil, errors.New(`give both "username" and "password", or neither`)
	}
	return &sender{Server: server, host: host, port: int(port), from: from, local: loopback.IsLoopback(host) && port != tlsPort}, nil
}

// service is what hints call the server.
func (s *sender) service() string {
	if s.Secrets.AnyIn(s.Address) {
		return "the mail server"
	}
	return "the mail server " + s.Address
}

func (s *sender) send(ctx context.Context, call tools.Call) tools.Result {
	message, err := compose(s.from, call)
	if err != nil {
		return remote.NewScope(call, nil).Unsent(err)
	}
	connection, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client, err := mail.NewClient(s.host, s.options(connection)...)
	if err != nil {
		return remote.NotConnected(s.service(), err)
	}
	session, err := client.DialToSMTPClientWithContext(ctx)
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return replied(reply.Code, err)
	} else if err != nil {
		return remote.NotConnected(s.service(), err)
	}
	err = client.SendWithSMTPClient(session, message)
	failure, _ := errors.AsType[*mail.SendError](err)
	switch {
	case message.IsDelivered():
		// The server has the mail, so how it takes our leave does not matter.
		defer time.AfterFunc(time.Second, hangUp).Stop()
		_ = client.CloseWithSMTPClient(session)
		return tools.Done(jsonval.Object("message_id", jsonval.Quote(message.GetMessageID())))
	case failure != nil && failure.ErrorCode() != 0:
		return replied(failure.ErrorCode(), err)
	case failure != nil && failure.Reason != mail.ErrSMTPDataClose:
		// A server drops a mail whose closing dot never came.
		return remote.NotConnected(s.service(), err)
	}
	return remote.NoAnswer(ctx, s.service(), err)
}

func replied(code int, err error) tools.Result {
	result := tools.Result{Outcome: tools.Retry, Error: fmt.Sprintf("SMTP: %v", err)}
	if code/100 == 5 {
		result.Outcome = tools.Refused
	}
	return result
}

// options make a client whose connection closes when ctx ends. By itself,
// go-mail heeds a context only while it dials.
func (s *sender) options(ctx context.Context) []mail.Option {
	dial := func(dialCtx context.Context, network, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialCtx, network, s.Address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		if s.port == tlsPort {
			return tls.Client(conn, &tls.Config{ServerName: s.host}), nil
		}
		return conn, nil
	}
	policy, logins := mail.TLSMandatory, []mail.SMTPAuthType{mail.SMTPAuthPlain, mail.SMTPAuthLogin}
	if s.local {
		policy, logins = mail.NoTLS, []mail.SMTPAuthType{mail.SMTPAuthPlainNoEnc, mail.SMTPAuthLoginNoEnc}
	} else if s.port == tlsPort {
		policy = mail.NoTLS
	}
	options := []mail.Option{mail.WithDialContextFunc(dial), mail.WithTLSPolicy(policy), mail.WithTimeout(24 * time.Hour)}
	if s.Username != "" {
		options = append(options, mail.WithUsername(s.Username), mail.WithPassword(s.Password), mail.WithOpportunisticSMTPAuth(logins...))
	}
	return options
}
