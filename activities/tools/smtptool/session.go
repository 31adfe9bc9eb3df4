package smtptool

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/wneessen/go-mail/smtp"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// unfit is a server that cannot take the mail as it is set up, however long we wait.
type unfit struct {
	category hints.Category
	// why follows the server's name.
	why string
}

func (u *unfit) Error() string { return u.why }

var errLocalTLS = errors.New("STARTTLS failed")

// open returns a session that is ready for MAIL. Its connection closes when ctx ends.
func (s *sender) open(ctx context.Context, m *message) (*smtp.Client, error) {
	session, err := s.greet(ctx, true)
	if errors.Is(err, errLocalTLS) {
		session, err = s.greet(ctx, false)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, &unfit{hints.Unknown, "has a TLS certificate that is not trusted: " + remote.Cause(err)}
	} else if err != nil {
		return nil, err
	}
	if offered, _ := session.Extension("SMTPUTF8"); m.international != "" && !offered {
		return nil, &unfit{hints.InvalidValue, fmt.Sprintf("lacks SMTPUTF8, which the address %s needs", m.international)}
	}
	// A mail that asks for it without need bounces at the first relay that lacks it.
	session.SkipSMTPUTF8(m.international == "")
	return session, s.logIn(session)
}

func (s *sender) greet(ctx context.Context, startTLS bool) (*smtp.Client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	conn, config := socket, &tls.Config{ServerName: s.host, InsecureSkipVerify: s.local} //nolint:gosec // See local.
	if s.port == tlsPort {
		conn = tls.Client(socket, config)
	}
	session, err := smtp.NewClient(conn, s.host)
	if err != nil {
		return nil, err
	}
	name, _ := os.Hostname()
	if err := session.Hello(cmp.Or(name, "localhost")); err != nil {
		return nil, err
	}
	switch offered, _ := session.Extension("STARTTLS"); {
	case s.port == tlsPort, s.local && (!offered || !startTLS):
		return session, nil
	case !offered:
		return nil, &unfit{hints.Unknown, "does not offer STARTTLS, and mail leaves this machine only over TLS"}
	}
	if err = session.StartTLS(config); err != nil && s.local {
		socket.Close()
		return nil, errLocalTLS
	}
	return session, err
}

func (s *sender) logIn(session *smtp.Client) error {
	if s.Username == "" {
		return nil
	}
	_, offered := session.Extension("AUTH")
	mechanisms := []struct {
		name string
		auth smtp.Auth
	}{
		{"PLAIN", smtp.PlainAuth("", s.Username, s.Password, s.host, s.local)},
		{"LOGIN", smtp.LoginAuth(s.Username, s.Password, s.host, s.local)},
		{"SCRAM-SHA-256", smtp.ScramSHA256Auth(s.Username, s.Password)},
		{"SCRAM-SHA-1", smtp.ScramSHA1Auth(s.Username, s.Password)},
		{"CRAM-MD5", smtp.CRAMMD5Auth(s.Username, s.Password)},
	}
	var ours []string
	for _, mechanism := range mechanisms {
		if slices.Contains(strings.Fields(strings.ToUpper(offered)), mechanism.name) {
			return session.Auth(mechanism.auth)
		}
		ours = append(ours, mechanism.name)
	}
	if offered == "" {
		return &unfit{hints.Authentication, `offers no AUTH mechanism; if it needs no login, leave out "username" and "password"`}
	}
	return &unfit{hints.Authentication, fmt.Sprintf("has no AUTH mechanism that the node has: it offers %s, and not %s", offered, strings.Join(ours, ", "))}
}
