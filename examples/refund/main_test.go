package main

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestALargeRefundLeavesOnceAfterItsApprovalAndIsReverted(t *testing.T) {
	var out strings.Builder
	err := tell(t.Context(), nodetest.Binary(t), log.New(&out, "", 0))
	story := out.String()
	t.Log(story)
	require.NoError(t, err)

	rest := story
	for _, next := range []string{
		"agent: refund is held", "my commit waits", `held "refund" (step 2)`,
		"The node is killed", "refund-7  AWAITING_APPROVAL",
		"my commit waits", "$ agenttx approve", "has changed since that diff", "(exit status 1)",
		`key "voucher/ada"`, "$ agenttx approve",
		"bank: paid 250 as re-1", `mail server: sent "Your refund re-1"`, "refund-7 is COMMITTED",
		"$ agenttx approve", "refund-7 is COMMITTED",
		"$ agenttx revert refund-7\n", "it has been sent", "(exit status 3)",
		"$ agenttx revert refund-7 --partial", "bank: cancelled re-1", "Taken back: 1 outside call, 1 record, 1 key.",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, next)
		require.True(t, found, "the story should go on with %q", next)
	}
	for line, times := range map[string]int{"bank: paid": 1, "mail server:": 1, "bank: cancelled": 1, "(exit status": 2} {
		require.Equal(t, times, strings.Count(story, line), line)
	}
}
