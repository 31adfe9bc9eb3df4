//go:build external

package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/tooltest"
)

type watcher func(line string)

func (w watcher) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestARealServerGetsOneMailAfterTheCommit(t *testing.T) {
	smtp, api := tooltest.ClosedAddress(t), tooltest.ClosedAddress(t)
	mailpit := exec.CommandContext(t.Context(), "mailpit", "--smtp", smtp, "--listen", api, "--disable-version-check")
	mailpit.Env = []string{"TMPDIR=" + t.TempDir()}
	require.NoError(t, mailpit.Start())
	t.Cleanup(func() { _ = mailpit.Wait() })

	type message struct{ Subject string }
	inbox := func() (found []message) {
		require.Eventually(t, func() bool {
			answer, err := http.Get("http://" + api + "/api/v1/messages")
			if err != nil {
				return false
			}
			defer answer.Body.Close()
			return json.NewDecoder(answer.Body).Decode(&struct{ Messages *[]message }{&found}) == nil
		}, 20*time.Second, 20*time.Millisecond)
		return found
	}
	require.Empty(t, inbox())

	var beforeCommit []message
	require.NoError(t, tell(t.Context(), smtp, log.New(watcher(func(line string) {
		if strings.Contains(line, "so I commit") {
			beforeCommit = inbox()
		}
	}), "", 0)))
	require.Equal(t, []message{}, beforeCommit)
	require.Equal(t, []message{{"Booked: seat-2 and room-2"}}, inbox())
}
