package smtptool

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

const (
	password = "correct-horse-9"
	simple   = `{"to":"ann@example.com","subject":"Hi","text":"Hello"}`
)

// server speaks SMTP, with other replies than the usual for some commands:
// "drop" hangs up and "hang" says nothing. The end of the data is the command ".".
type server struct {
	net.Listener
	replies map[string]string
	mu      sync.Mutex
	lines   []string
	mails   []string
	// limit is the number of recipients in one transaction, and got counts the mails that each was sent.
	limit int
	got   map[string]int
}

func listen(t *testing.T, replies map[string]string) (*server, *sender) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	s := &server{Listener: listener, replies: replies, limit: 100, got: map[string]int{}}
	go func() {
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			s.talk(conn)
		}
	}()
	secrets := new(remote.Secrets)
	secrets.Add("SMTP_PASSWORD", password, "")
	client, err := newSender(Server{Address: s.Addr().String(), From: "Agent <agent@example.com>", Username: "agent", Password: password, Secrets: secrets})
	require.NoError(t, err)
	return s, client
}

func (s *server) talk(socket net.Conn) {
	defer socket.Close()
	conn := textproto.NewConn(socket)
	var line string
	var taken []string
	usual := map[string]string{"": "220 hello", "EHLO": "250-hello\r\n250 AUTH PLAIN", "AUTH": "235 ok", "DATA": "354 go on", "QUIT": "221 bye", "STARTTLS": "220 go on"}
	for command, err := "", error(nil); err == nil; {
		s.mu.Lock()
		reply := cmp.Or(s.replies[command], s.replies[line], usual[command], "250 ok")
		switch {
		case command == "MAIL":
			taken = nil
		case command == "RCPT" && len(taken) == s.limit:
			reply = "452 no more"
		case command == "RCPT" && reply == "250 ok":
			taken = append(taken, strings.TrimPrefix(line, "RCPT TO:"))
		case command == "." && reply == "250 ok":
			for _, to := range taken {
				s.got[to]++
			}
		}
		s.mu.Unlock()
		if reply == "drop" || (reply != "hang" && conn.PrintfLine("%s", reply) != nil) {
			return
		}
		if reply == usual["STARTTLS"] {
			selfSigned := httptest.NewUnstartedServer(nil)
			selfSigned.StartTLS()
			selfSigned.Close()
			conn = textproto.NewConn(tls.Server(socket, &tls.Config{Certificates: selfSigned.TLS.Certificates}))
		}
		var data []byte
		if strings.HasPrefix(reply, "354") {
			data, err = conn.ReadDotBytes()
			line = "."
		} else {
			line, err = conn.ReadLine()
		}
		s.mu.Lock()
		if s.lines = append(s.lines, line); data != nil {
			s.mails = append(s.mails, string(data))
		}
		s.mu.Unlock()
		command, _, _ = strings.Cut(line, " ")
	}
}

func (s *server) heard() (lines string, mails []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.lines, "\n"), s.mails
}

func (s *sender) try(key, payload string) tools.Result {
	return s.tryAfter(tools.Result{}, key, payload)
}

func (s *sender) tryAfter(earlier tools.Result, key, payload string) tools.Result {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return s.Secrets.Clean(s.send(ctx, tools.Call{Key: key, Args: []byte(payload), Partial: earlier.Partial}))
}

func TestMail(t *testing.T) {
	s, client := listen(t, nil)
	const payload = `{"to":["Ann <ann@example.com>"],"cc":"b@example.com, c@example.com","bcc":"hidden@example.com",
		"subject":"Hi\r\nBcc: intruder@example.com","body":"one\n.\ntwo","html":"<b>three</b>"}`
	var ids []string
	for _, key := range []string{"k\r\nX: 1", "k\r\nX: 1", "other"} {
		require.Equal(t, tools.OK, client.try(key, payload).Outcome)
		_, mails := s.heard()
		message, err := mail.ReadMessage(strings.NewReader(mails[len(mails)-1]))
		require.NoError(t, err)
		assert.Equal(t, "Hi Bcc: intruder@example.com", message.Header.Get("Subject"))
		assert.Empty(t, message.Header.Get("Bcc")+message.Header.Get("X"))
		ids = append(ids, message.Header.Get("Message-ID"))
	}
	assert.True(t, ids[0] == ids[1] && ids[1] != ids[2], ids)
	lines, mails := s.heard()
	assert.Equal(t, 3*4, strings.Count(lines, "RCPT TO"))
	assert.Contains(t, mails[0], "one\n.\ntwo")
	assert.Contains(t, mails[0], "<b>three</b>")
}

func TestPayloadsThatAreNoMail(t *testing.T) {
	s, client := listen(t, nil)
	for payload, cause := range map[string]string{
		`"hello"`: "is an object", `{"subject":"Hi"}`: "needs 'to'", `{"to":"nobody"}`: "'to' is not",
		`{"to":"a@example.com\r\nRCPT TO:<b@example.com>"}`: "line break",
		`{"to":"a@example.com","attachment":"x"}`:           "no field 'attachment'",
		`{"to":"a@example.com","text":"a","body":"b"}`:      "not both",
	} {
		result := client.try("k", payload)
		assert.Equal(t, tools.Refused, result.Outcome)
		assert.Contains(t, result.Error, cause)
	}
	lines, _ := s.heard()
	assert.Empty(t, lines)
}

func TestOutcomes(t *testing.T) {
	login := base64.StdEncoding.EncodeToString([]byte("\x00agent\x00" + password))
	for _, c := range []struct {
		command, reply string
		want           tools.Outcome
	}{
		{"", "421 busy", tools.Retry}, {"", "drop", tools.Retry}, {"", "hang", tools.Retry},
		{"AUTH", "535 no: " + password + " " + login, tools.Refused},
		{"RCPT", "450 greylisted", tools.Retry}, {"RCPT", "550 no such user", tools.Refused}, {"DATA", "drop", tools.Retry},
		{".", "451 later", tools.Retry}, {".", "554 spam", tools.Refused}, {".", "drop", tools.Unknown}, {".", "hang", tools.Unknown},
		{"RSET", "drop", tools.OK}, {"QUIT", "drop", tools.OK},
	} {
		t.Run(c.command+" "+c.reply[:3], func(t *testing.T) {
			t.Parallel()
			_, client := listen(t, map[string]string{c.command: c.reply})
			result := client.try("k", simple)
			assert.Equal(t, c.want, result.Outcome, result.Error)
			assert.Equal(t, c.want == tools.Unknown, result.Unanswered)
			assert.NotContains(t, result.Error, password)
			assert.NotContains(t, result.Error, login[12:24])
		})
	}
}

func TestAServerThatIsDown(t *testing.T) {
	s, client := listen(t, nil)
	s.Close()
	result := client.try("k", simple)
	assert.Equal(t, tools.Retry, result.Outcome)
	assert.Contains(t, result.Hint.Text, s.Addr().String())

	_, port, _ := net.SplitHostPort(s.Addr().String())
	client.Secrets.Add("SMTP_PORT", port, "address")
	result = client.try("k", simple)
	assert.NotContains(t, result.Hint.Text+result.Error, port)
}

func TestAnotherMachineGetsNothingWithoutTLS(t *testing.T) {
	remoteServer, err := newSender(Server{Address: "mail.example.com:25", From: "a@example.com"})
	require.NoError(t, err)
	s, client := listen(t, nil)
	client.local = remoteServer.local
	assert.Contains(t, client.try("k", simple).Error, "STARTTLS")
	lines, _ := s.heard()
	assert.NotContains(t, lines, "AUTH")
	assert.NotContains(t, lines, "MAIL")
}
