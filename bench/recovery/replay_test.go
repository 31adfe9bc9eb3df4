package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func replayed(reply *pb.ExecuteStepResponse) (steps []int) {
	for _, step := range reply.Replayed {
		steps = append(steps, int(step.StepId))
	}
	return steps
}

func email(text string) call {
	return call{"effect.stage", object{"channel": "email", "payload": object{"text": text}}}
}

// stumble runs a customer, a wrong id as step 2, these calls, and an invoice that jumps back to step 2.
func (w *world) stumble(t *testing.T, calls ...call) *session {
	s := w.begin(t)
	plan := slices.Concat([]call{insert("customers", "cus-1", nil), put("id", "cus-404")}, calls, []call{invoice("${steps.2.value}")})
	requireMove(t, s.run(plan...), jump, 2)
	return s
}

var repair = put("id", "cus-1")

func TestReplay(t *testing.T) {
	w := start(t)
	t.Run("runs the kept calls with their references resolved afresh", func(t *testing.T) {
		notify := w.answers(object{}, object{"about": "${steps.2.value}"})
		s := w.stumble(t, get("id"), notify)
		reply := s.send(repair, client.Replay())
		requireMove(t, reply, none, 6)
		require.Equal(t, []int{3, 4, 5}, replayed(reply))
		require.JSONEq(t, `{"key":"id","value":"cus-1"}`, reply.Replayed[0].OutputJson)
		require.Contains(t, w.requests(notify)[1], "cus-1")
		require.Empty(t, reply.ReplayStopped)
		require.True(t, s.story().Steps[6].Replayed)
		require.Empty(t, s.send(filler, client.Replay()).Replayed)
	})
	t.Run("follows a backtrack too", func(t *testing.T) {
		s := w.begin(t)
		requireMove(t, s.run(filler, put("wrong", 1), get("right")), backtrack, 2)
		require.Equal(t, []int{3}, replayed(s.send(put("right", 1), client.Replay())))
	})
	t.Run("waits for a repair that succeeds", func(t *testing.T) {
		s := w.stumble(t, filler)
		reply := s.send(call{"no.such.tool", object{}}, client.Replay())
		requireMove(t, reply, backtrack, 2)
		require.Empty(t, reply.Replayed)
		require.Equal(t, []int{3, 4}, replayed(s.send(repair, client.Replay())))
	})
	t.Run("answers with the failure of a replayed step", func(t *testing.T) {
		s := w.stumble(t, filler)
		reply := s.send(put("id", "cus-405"), client.Replay())
		requireMove(t, reply, jump, 2)
		require.Equal(t, "foreign_key_violation", reply.ErrorCategory)
		require.EqualValues(t, 4, reply.StepId)
		require.Equal(t, []int{3}, replayed(reply))
		require.Equal(t, []int{3, 4}, replayed(s.send(repair, client.Replay())))
	})
	t.Run("keeps the later calls when an earlier one fails", func(t *testing.T) {
		flaky := w.asking(nil, answer{http.StatusOK, object{}}, answer{http.StatusUnauthorized, "log in"}, answer{http.StatusOK, object{}})
		s := w.stumble(t, flaky, filler, email("Dear cus-404"))
		requireMove(t, s.send(repair, client.Replay()), backtrack, 3)
		reply := s.send(flaky, client.Replay())
		require.Equal(t, []int{4}, replayed(reply))
		require.Contains(t, reply.ReplayStopped, "cus-404")
	})
	t.Run("of many steps", func(t *testing.T) {
		s, steps := w.begin(t), nodetest.Scale(9000)
		s.run(insert("customers", "cus-1", nil), put("id", "cus-404"))
		for calls := range slices.Chunk(slices.Repeat([]call{put("copy", "${steps.2.value}")}, steps), 1000) {
			s.run(calls...)
		}
		requireMove(t, s.send(invoice("cus-404")), jump, 2)
		reply := s.send(repair, client.Replay())
		require.Equal(t, steps, len(reply.Replayed))
		require.Contains(t, reply.ReplayStopped, "cus-404")
	})
}

func TestKeptCallsAreDropped(t *testing.T) {
	w := start(t)
	t.Run("by a step without replay", func(t *testing.T) {
		s := w.stumble(t, filler, filler)
		requireMove(t, s.send(repair), none, 3)
		requireMove(t, s.send(filler, client.Replay()), none, 4)
	})
	t.Run("by a rollback", func(t *testing.T) {
		s := w.stumble(t, filler)
		require.NoError(t, s.tx.RollbackTo(t.Context(), 2, "on second thoughts"))
		requireMove(t, s.send(repair, client.Replay()), none, 3)
	})
	t.Run("by a reset", func(t *testing.T) {
		s := w.begin(t, client.WithPolicy(&pb.RollbackPolicy{MaxLocalDepth: proto.Uint32(0)}))
		requireMove(t, s.run(put("id", 7), filler, invoice("${steps.1.value}")), jump, 1)
		requireMove(t, s.send(put("id", 8), client.Replay()), reset, 1)
		requireMove(t, s.send(put("id", 9), client.Replay()), none, 2)
	})
}

func TestReplayHandsBackStaleCalls(t *testing.T) {
	w := start(t)
	t.Run("an email with the old value", func(t *testing.T) {
		s := w.stumble(t, filler, email("Welcome, cus-404!"))
		reply := s.send(repair, client.Replay())
		requireMove(t, reply, none, 4)
		require.Equal(t, []int{3}, replayed(reply))
		require.Equal(t, `step 4 (effect.stage "email") was not run: its arguments have "cus-404" typed in, which step 2 has changed`, reply.ReplayStopped)
		require.Equal(t, []int{5}, replayed(s.send(email("Welcome, cus-1!"), client.Replay())))
		_, err := s.tx.Commit(t.Context())
		require.NoError(t, err)
		sent, err := w.outbox()
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(sent, "\n"))
		require.Contains(t, sent, "Welcome, cus-1!")
	})
	t.Run("a call with the id of a booking that was made again", func(t *testing.T) {
		s := w.begin(t, rewinding)
		first := bookingID.FindString(s.run(put("id", "cus-404"), call{"book", object{"trip": "again"}}).OutputJson)
		upgrade := w.answers(object{}, object{"booking": first})
		requireMove(t, s.run(upgrade, w.refuses("cus-404 is closed", object{"payee": "${steps.1.value}"})), jump, 1)
		reply := s.send(repair, client.Replay())
		requireMove(t, reply, none, 3)
		require.Contains(t, reply.ReplayStopped, first)
		require.True(t, w.stands(bookingID.FindString(reply.Replayed[0].OutputJson)))
		require.False(t, w.stands(first))
		require.Len(t, w.requests(upgrade), 1)
	})

	long := strings.Repeat("a1b2", 100)
	for name, c := range map[string]struct {
		old, repaired, typed object
		stops                bool
	}{
		"a number that tracing would link": {object{"id": 7}, object{"id": 8}, object{"seat_id": 7}, true},
		"a word in a text":                 {object{"city": "Paris"}, object{"city": "Lyon"}, object{"text": "Off to Paris."}, true},
		"an id in another case":            {object{"id": "ab-123"}, object{"id": "ab-124"}, object{"text": "Order AB-123"}, true},
		"an id as a field's name":          {object{"id": "ab-123"}, object{"id": "ab-124"}, object{"counts": object{"ab-123": true}}, true},
		"an id beside a reference":         {object{"id": "ab-123"}, object{"id": "ab-124"}, object{"text": "${steps.1.id} or ab-123"}, true},
		"an id that is gone":               {object{"id": "ab-123"}, object{}, object{"text": "ab-123"}, true},
		"an id out of a URL":               {object{"url": "https://shop.example/o/ab-123"}, object{"url": "https://shop.example/o/ab-124"}, object{"order": "ab-123"}, true},
		"an address in a URL":              {object{"to": "a@example.com"}, object{"to": "b@example.com"}, object{"url": "/find?q=a%40example.com"}, true},
		"a long token in a text":           {object{"link": long}, object{"link": long + "c"}, object{"text": "Open " + long + " now"}, true},
		"not a reference":                  {object{"id": "ab-123"}, object{"id": "ab-124"}, object{"text": "Order ${steps.1.id}"}, false},
		"not a value that is the same":     {object{"id": "ab-123", "n": 1}, object{"id": "ab-123", "n": 2}, object{"text": "ab-123"}, false},
		"not a small number by chance":     {object{"id": 7}, object{"id": 8}, object{"quantity": 7}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, kept := w.begin(t), w.answers(object{}, c.typed)
			c.repaired["ready"] = true
			requireMove(t, s.run(w.yields(c.old), kept, put("a", "${steps.1.ready}")), jump, 1)
			reply := s.send(w.yields(c.repaired), client.Replay())
			require.Equal(t, c.stops, reply.ReplayStopped != "", fmt.Sprint(reply))
			require.Equal(t, c.stops, len(w.requests(kept)) == 1)
		})
	}
}
