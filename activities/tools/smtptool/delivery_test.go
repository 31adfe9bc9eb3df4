package smtptool

import (
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/quotedprintable"
	"net/mail"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
)

func (s *server) received() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.got)
}

func (s *server) relent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies = nil
}

func TestManyRecipientsGetOneCopyEach(t *testing.T) {
	s, client := listen(t, map[string]string{"RCPT TO:<r150@example.com>": "450 greylisted"})
	list, want := []string{"r0@EXAMPLE.com"}, map[string]int{}
	for i := range 250 {
		list = append(list, fmt.Sprintf("r%d@example.com", i))
		want["<"+list[i+1]+">"] = 1
	}
	payload := fmt.Sprintf(`{"bcc":%q}`, strings.Join(list, ","))
	result := client.try("k", payload)
	assert.Equal(t, tools.Unknown, result.Outcome)
	assert.Contains(t, result.Hint.Text, "249 of 250 recipients. Not sent to <r150@example.com>")
	s.relent()
	assert.Equal(t, tools.OK, client.tryAfter(result, "k", payload).Outcome)
	assert.Equal(t, want, s.received())
}

const three = `{"to":"a@example.com, b@example.com, c@example.com"}`

func TestOneRefusedRecipient(t *testing.T) {
	s, client := listen(t, map[string]string{"RCPT TO:<b@example.com>": "550 no such user"})
	var result tools.Result
	for _, want := range []tools.Outcome{tools.Unknown, tools.Refused} {
		result = client.tryAfter(result, "k", three)
		assert.Equal(t, want, result.Outcome)
		assert.Contains(t, result.Hint.Text, "2 of 3 recipients. It refused <b@example.com>: 550")
	}
	assert.Equal(t, map[string]int{"<a@example.com>": 1, "<c@example.com>": 1}, s.received())
}

func TestOneRecipientWhoMustWaitHoldsTheMail(t *testing.T) {
	s, client := listen(t, map[string]string{"RCPT TO:<b@example.com>": "450 greylisted"})
	result := client.try("k", three)
	assert.Equal(t, tools.Retry, result.Outcome)
	assert.Contains(t, result.Error, "b@example.com")
	assert.Empty(t, s.received())
}

func TestInternationalAddresses(t *testing.T) {
	s, client := listen(t, nil)
	require.Equal(t, tools.OK, client.try("k", `{"to":"ann@Bücher.example"}`).Outcome)
	result := client.try("k", `{"to":"zoë@example.com"}`)
	assert.Equal(t, tools.Refused, result.Outcome)
	assert.Contains(t, result.Hint.Text, "SMTPUTF8")
	assert.Equal(t, map[string]int{"<ann@xn--bcher-kva.example>": 1}, s.received())

	s, client = listen(t, map[string]string{"EHLO": "250-hello\r\n250-SMTPUTF8\r\n250 AUTH PLAIN"})
	require.Equal(t, tools.OK, client.try("k", `{"to":"zoë@example.com"}`).Outcome)
	require.Equal(t, tools.OK, client.try("k", simple).Outcome)
	lines, _ := s.heard()
	assert.Contains(t, lines, " SMTPUTF8\nRCPT TO:<zoë@example.com>")
	assert.Equal(t, 1, strings.Count(lines, "SMTPUTF8"))
}

func TestLongSubjectsAndLines(t *testing.T) {
	for _, long := range []string{strings.Repeat("x", 2000), strings.Repeat("ü ", 900) + "!", strings.Repeat("word ", 400) + "!", "=?UTF-8?q?a?="} {
		s, client := listen(t, nil)
		require.Equal(t, tools.OK, client.try("k", fmt.Sprintf(`{"to":"a@example.com","subject":%q,"text":%[1]q}`, long)).Outcome)
		_, mails := s.heard()
		for line := range strings.Lines(mails[0]) {
			require.LessOrEqual(t, len(line), 79)
		}
		message, err := mail.ReadMessage(strings.NewReader(mails[0]))
		require.NoError(t, err)
		subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
		require.NoError(t, err)
		body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
		require.NoError(t, err)
		assert.Equal(t, long, subject)
		assert.Equal(t, long+"\n", string(body))
	}
}

func TestSTARTTLSOnLoopback(t *testing.T) {
	const offer = "250-hello\r\n250-STARTTLS\r\n250 AUTH PLAIN"
	for _, reply := range []string{"", "454 no TLS today"} {
		s, client := listen(t, map[string]string{"EHLO": offer, "STARTTLS": reply})
		require.Equal(t, tools.OK, client.try("k", simple).Outcome)
		lines, _ := s.heard()
		assert.Contains(t, lines, "STARTTLS")
	}
	_, client := listen(t, map[string]string{"EHLO": offer})
	client.local = false
	assert.Contains(t, client.try("k", simple).Error, "not trusted")
}

func TestNoMechanismInCommon(t *testing.T) {
	_, client := listen(t, map[string]string{"EHLO": "250-hello\r\n250 AUTH GSSAPI"})
	result := client.try("k", simple)
	assert.Equal(t, tools.Refused, result.Outcome)
	assert.Contains(t, result.Hint.Text, "no AUTH mechanism that the node has: it offers GSSAPI")
}

func TestAMailIsCheckedWhenStaged(t *testing.T) {
	action, err := New(Server{Address: "127.0.0.1:25", From: "agent@example.com"})
	require.NoError(t, err)
	check := action.(tools.Checker).Check
	assert.Nil(t, check(tools.Call{Args: []byte(simple)}))
	for payload, field := range map[string]string{`{"to":"a@example.com","cc":"bob"}`: "cc", `{"text":"Hi"}`: "to", `{"to":"a@example.com","html":[]}`: "html"} {
		assert.Equal(t, field, check(tools.Call{Args: []byte(payload)}).Key)
	}
}
