//go:build external

package smtptool_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

func TestARealServerReadsTheMail(t *testing.T) {
	smtp, api := tooltest.ClosedAddress(t), tooltest.ClosedAddress(t)
	mailpit := exec.CommandContext(t.Context(), "mailpit", "--smtp", smtp, "--listen", api, "--smtp-auth-allow-insecure", "--disable-version-check")
	mailpit.Env = []string{"MP_SMTP_AUTH=agent:correct-horse-9", "TMPDIR=" + t.TempDir()}
	require.NoError(t, mailpit.Start())
	t.Cleanup(func() { _ = mailpit.Wait() })

	t.Setenv("SMTP_PASSWORD", "correct-horse-9")
	file := tooltest.Load(t, toolsfile.Deps{}, fmt.Sprintf(`
tools: [{name: latest, read_only: true, do: {http: {url: "http://%s/api/v1/message/latest"}}}]
channels:
  right: {smtp: {address: %q, from: agent@example.com, username: agent, password: "${env.SMTP_PASSWORD}"}}
  wrong: {smtp: {address: %[2]q, from: agent@example.com, username: agent, password: other}}`, api, smtp))
	until := func(action tools.Action, args string) (result tools.Result) {
		require.Eventually(t, func() bool {
			result = tooltest.Try(action, tooltest.Call(args))
			return result.Outcome != tools.Retry
		}, 20*time.Second, 50*time.Millisecond)
		return result
	}

	const payload = `{"to":"Zoë <zoe@example.com>","subject":"Grüße ✈","text":"Flug 9007199254740993 ✓"}`
	assert.Equal(t, tools.Refused, until(file.Channels["wrong"].Do, payload).Outcome)
	require.Equal(t, tools.OK, until(file.Channels["right"].Do, payload).Outcome)
	mail := jsonval.Parse(until(file.Tools[0].Do, "").Output)
	assert.Equal(t, "Zoë", mail.Get("To", "0", "Name").Text())
	assert.Equal(t, "Grüße ✈", mail.Get("Subject").Text())
	assert.Contains(t, mail.Get("Text").Text(), "Flug 9007199254740993 ✓")
}
