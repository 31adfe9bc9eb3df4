package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// together answers only once so many requests are in progress.
func together(count int) answer {
	var arrived sync.WaitGroup
	arrived.Add(count)
	return func(w http.ResponseWriter, r *http.Request, request received) {
		arrived.Done()
		arrived.Wait()
		if request.rest == "missing" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintf(w, `{"id": %q}`, request.rest)
	}
}

func TestABatchesLookUpsRunTogetherUpToAWriteOrAReference(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	first, second, third := together(3), together(1), together(2)
	s.on("do", first, first, first, second, echo, third, third)
	reply := x.batch(s.call("look", "a"), call("kv.list", obj{"prefix": unique()}), s.call("look", "b"), s.call("look", "c"),
		s.call("look", "${steps.1.id}2"), s.call("set", "w"), s.call("look", "d"), s.call("look", "e"))
	require.Len(t, reply.Results, 8)
	require.Equal(t, `{"id":"c"}`, reply.Results[3].OutputJson)
	require.Equal(t, []string{"do a2", "do w"}, s.log()[3:5])
	require.Len(t, s.log(), 7)
}

func TestUpcomingLookUpsRunOnceAndAnswerOnlyTheirOwnCalls(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	all := together(4)
	s.on("do", all, all, all, all, echo)
	var calls []*pb.ExecuteStepRequest
	for _, id := range []string{"a", "missing", "c", "never sent"} {
		calls = append(calls, x.named(unique(), s.call("look", id)))
		calls[len(calls)-1].Careful = true
	}
	var categories []string
	for i, request := range calls[:3] {
		request.Upcoming = calls[i+1:]
		categories = append(categories, x.send(request).ErrorCategory)
	}
	require.Equal(t, []string{"", "missing_record", ""}, categories)
	require.Len(t, s.log(), 4)

	x.ok(s.call("set", "w"))
	x.send(calls[3])
	require.Len(t, s.log(), 6, "what was read before a write is not used after it")

	x.ok(s.call("set", "undone"))
	early, late := x.named(unique(), s.call("look", "early")), x.named(unique(), s.call("look", "late"))
	early.Upcoming = []*pb.ExecuteStepRequest{late}
	x.send(early)
	x.undoOnly(x.next - 2)
	x.send(late)
	require.Equal(t, []string{"undo undone", "do late"}, s.log()[9:], "nor what was read before an undo")
}
