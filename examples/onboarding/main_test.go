package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/examples/internal/examplenode"
)

func TestTheFileIsDeletedByItsStoredID(t *testing.T) {
	var out strings.Builder
	require.NoError(t, examplenode.With(t.Context(), "", func(address string) error { return tell(t.Context(), address, &out) }))

	created := regexp.MustCompile(`created (\S+)`).FindAllStringSubmatch(out.String(), -1)
	require.Len(t, created, 2)
	got := strings.NewReplacer(created[0][1], "KEPT", created[1][1], "GONE").Replace(out.String())
	require.Equal(t, `Onboarding open@example.com as ID
  created KEPT
  mailed a link to KEPT
The node has it as COMMITTED, as `+"`agenttx inspect`"+` shows:
  1 check-address COMPLETED true
  2 create-file   COMPLETED "KEPT"
  3 send-mail     COMPLETED true

Onboarding full@example.com as ID
  created GONE
  the mail was refused
  deleted GONE
The node has it as ROLLED_BACK, as `+"`agenttx inspect`"+` shows:
  1 check-address UNDONE    true
  2 create-file   UNDONE    "GONE"
  3 send-mail     FAILED    the mailbox is full

Files left: 1
`, regexp.MustCompile(`onboarding-\w+`).ReplaceAllString(got, "ID"))
}
