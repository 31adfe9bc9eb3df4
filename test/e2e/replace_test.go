package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) replacement(step uint32, with *pb.Step) *pb.ExecuteStepRequest {
	request := x.carefulRequest(with)
	request.StepId, request.Replaces = 0, step
	return request
}

func (x *tx) replace(step uint32, with *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	return x.send(x.replacement(step, with))
}

// withCustomer begins a transaction whose step 1 makes a customer.
func (w *world) withCustomer(t *testing.T) (x *tx, customer string) {
	x, customer = w.begin(t), unique()+"1"
	x.ok(call("record.insert", obj{"table": "customers", "id": customer}))
	return x, customer
}

func TestOneCallTakesUpAnOffer(t *testing.T) {
	w := shared(t)
	x, customer := w.withCustomer(t)
	s := w.service(t)
	x.ok(put(unique(), "cus-404"), s.call("book", "${steps.2.value}"))
	require.EqualValues(t, 2, x.careful(invoice("${steps.2.value}")).Offer.Replaces)
	x.careful(get(unique()))
	x.ok(call("record.get", obj{"table": "customers", "id": customer}), s.call("look", "cus-404"))

	request := x.replacement(2, put(unique(), "${steps.4.id}"))
	reply := x.send(request)
	require.Equal(t, success, reply.Status, reply.Message)
	require.Equal(t, []uint32{2, 7}, []uint32{reply.StepId, reply.NextStepId})
	require.Len(t, reply.Undone, 4)
	require.Equal(t, customer, gjson.Get(reply.Replayed[3].OutputJson, "customer_id").Str)
	requireSame(t, reply, x.send(request))
	require.NoError(t, x.commitCarefully())
	require.Equal(t, []string{"do cus-404", "do cus-404", "undo cus-404", "do " + customer, "do cus-404"}, s.log())
}

func TestAReplacementThatWasNotOfferedIsRefusedOnce(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.ok(s.call("book", 1), s.call("book", 2), put(unique(), 1))
	request := x.replacement(1, s.call("book", 3))
	request.RequestId = "first"
	for range 2 { // as after a lost reply
		err := errorOf(x.try(request))
		requireCode(t, connect.CodeFailedPrecondition, err, `undo and repeat step 2 (book "2")`)
		require.Equal(t, errinfo.NotOffered, errinfo.Of(err).Reason)
	}
	// The list is out of date after another write.
	x.ok(s.call("book", 4))
	request.RequestId = "second"
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(request)), `step 2 (book "2"), step 4 (book "4")`)
	require.Empty(t, s.log("undo"))

	request.RequestId = "third"
	require.Len(t, x.send(request).Replayed, 3)
	require.Equal(t, []string{"undo 4", "undo 2", "undo 1", "do 3", "do 2", "do 4"}, s.log()[3:])
	require.Equal(t, success, x.replace(4, s.call("book", 5)).Status, "the last write crosses no other")
}

func TestAReplacementThatCannotWorkChangesNothing(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.ok(put(unique(), 1), s.call("shred", 1), put(unique(), 1), put(unique(), 1))
	story := x.story()
	for _, c := range []struct {
		step uint32
		with *pb.Step
		code connect.Code
		why  string
	}{
		{1, put(unique(), 2), connect.CodeFailedPrecondition, `Step 2 (shred "1") cannot be undone`},
		{2, put(unique(), 2), connect.CodeFailedPrecondition, "cannot be undone"},
		{3, call("kv.putt", nil), connect.CodeInvalidArgument, "no tool named"},
		{3, call("kv.put", obj{}), connect.CodeInvalidArgument, "'key' is missing"},
		{3, &pb.Step{ToolName: "kv.put", ArgumentsJson: `{"key":`}, connect.CodeInvalidArgument, "not valid JSON"},
		{3, put(unique(), "${steps.4.value}"), connect.CodeInvalidArgument, "would be undone first"},
		{3, put(unique(), "${steps.1.nothing}"), connect.CodeInvalidArgument, "not in the output"},
		{6, put(unique(), 2), connect.CodeInvalidArgument, "the next step is 5"},
	} {
		requireCode(t, c.code, errorOf(x.try(x.replacement(c.step, c.with))), c.why)
	}
	require.Equal(t, story, x.story())
	require.NoError(t, x.commitCarefully())
}

func TestAReplacementThatFailsKeepsTheLaterCalls(t *testing.T) {
	w := shared(t)
	x, key := w.begin(t), unique()
	x.ok(put("a", "first"), put(key, "${steps.1.key}"))
	failure := x.replace(1, invoice("nobody"))
	require.Contains(t, failure.Message, `Steps 1 (kv.put "a") to 2 (kv.put "`+key+`") were undone for the replacement.`)
	require.Contains(t, failure.Message, "with replaces: 1. Then step 2 runs again.")
	require.Len(t, failure.Undone, 2)
	requireCode(t, connect.CodeFailedPrecondition, x.commitCarefully(), "work is missing")

	x.replace(1, put(key+"b", 1))
	require.NoError(t, x.commitCarefully())
	require.Equal(t, text(key+"b"), w.committed(t, key))
}

func TestKeptCallsAreNeverDroppedUnsaid(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	x.ok(put("debit", 1), put("credit", 1))
	x.replace(1, invoice("nobody"))
	require.Contains(t, x.state().Missing, `2 (kv.put "credit") were undone`)
	for _, failing := range []*pb.Step{get(unique()), invoice("somebody")} {
		reply := x.careful(failing)
		require.Regexp(t, `Next: correct this call.*\nThese still wait to run again: step 1 .*, step 2 \(kv.put "credit"\)`, reply.Message)
	}
	x.ok(call("kv.list", obj{"prefix": unique()}), call("kv.list", obj{"prefix": unique()}))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.replacement(2, get("debit")))), "replace step 1")
	require.Regexp(t, `will not run again by themselves: .*step 2 \(kv.put "credit"\)`, x.careful(put("debit", 2)).Message)
	require.Empty(t, x.state().Missing)
}

func TestKeptReferencesFollowTheirStepsPastALookUp(t *testing.T) {
	w := shared(t)
	x, customer := w.withCustomer(t)
	x.ok(put("picked", "cus-404"), put("copy", "${steps.2.value}"))
	require.Equal(t, "DEPENDENCY_JUMP 2 2", move(x.step(invoice("${steps.3.value}"))))
	x.ok(call("record.get", obj{"table": "customers", "id": customer}), call("fs.list", obj{"limit": 1}))

	repair := x.request(put("picked", "${steps.2.id}"))
	repair.Replay = true
	reply := x.send(repair)
	require.EqualValues(t, 7, reply.NextStepId, reply.Message)
	require.Equal(t, customer, gjson.Get(reply.Replayed[1].OutputJson, "customer_id").Str)
	require.Contains(t, last(x.inspect().Steps).ArgumentsJson, "${steps.5.value}")
}

func last[T any](items []T) T { return items[len(items)-1] }

func TestALookUpThatWasTheRepairIsNotRepairedAgain(t *testing.T) {
	w := shared(t)
	x, customer := w.withCustomer(t)
	s := w.service(t)
	w.commitSteps(t, put(customer, customer), put("old "+customer, "cus-404"))
	x.ok(get("old "+customer), s.call("book", 1))
	require.Equal(t, "DEPENDENCY_JUMP 2 2", move(x.step(invoice("${steps.2.value}"))))
	x.ok(get(customer))
	book := x.request(s.call("book", 1))
	book.Replay = true
	require.Contains(t, x.send(book).Message, "Nothing was replayed")
	require.Equal(t, []string{"do 1", "undo 1", "do 1"}, s.log())
}

func TestCopiesAreUpdatedOnlyOnRequestAndBeyondDoubt(t *testing.T) {
	w := shared(t)
	for _, c := range []struct {
		old, now, typed, want any
		update                bool
	}{
		{obj{"id": "ab-123"}, obj{"id": "ab-124"}, "Order ab-123.", nil, false},
		{obj{"id": "ab-123"}, obj{"id": "ab-124"}, "Order ab-123.", "Order ab-124.", true},
		{obj{"id": 7}, obj{"id": 8}, obj{"seat_id": 7, "count": 7}, obj{"seat_id": 8, "count": 7}, true},
		{obj{"qty": 1}, obj{"qty": 2}, obj{"qty": 1}, nil, true},
		{obj{"amount": 20}, obj{"amount": 35}, "We charged you $20.", nil, true},
		{[]any{"ab-123"}, []any{"ab-124"}, "ab-123", nil, true},
		{obj{"a": "ab-123", "b": "ab-123"}, obj{"a": "ab-124", "b": "ab-125"}, "ab-123", nil, true},
		{obj{"a": "ab-123", "b": "ab-123"}, obj{"a": "ab-124", "b": "ab-123"}, "ab-123", nil, true},
		{obj{"id": "ab-123"}, obj{"id": "ab-124"}, "AB-123", nil, true},
	} {
		x := w.begin(t)
		x.ok(put("a", c.old), put("b", c.typed))
		request := x.replacement(1, put("a", c.now))
		request.UpdateCopies = c.update
		reply := x.send(request)
		if c.want == nil {
			require.Contains(t, reply.ReplayStopped, "typed in", c)
			requireCode(t, connect.CodeFailedPrecondition, x.commitCarefully(), `the replay stopped before step 2 (kv.put "b")`)
			continue
		}
		require.JSONEq(t, text(c.want), gjson.Get(reply.Replayed[0].OutputJson, "value").Raw)
		require.Contains(t, reply.Message, "Copies were updated: step 2 has ")
	}
}

// Each write holds its own name and the value of the write that it refers to. Whatever
// jumps, look-ups and replacements come between, it must go on meaning that write.
func TestReferencesKeepTheirMeaningThroughRandomRepairs(t *testing.T) {
	w := shared(t)
	type link struct {
		key    string
		parent *link
		step   uint32
	}
	for seed := range uint64(25) {
		random, x, prefix := rand.New(rand.NewPCG(seed, 13)), w.begin(t), unique()
		var links []*link
		call := func(l *link) *pb.Step {
			if l.parent == nil {
				return put(l.key, obj{"name": l.key})
			}
			return put(l.key, obj{"name": l.key, "parent": fmt.Sprintf("${steps.%d.key}", l.parent.step)})
		}
		learn := func(reply *pb.ExecuteStepResponse) {
			for _, ran := range append(reply.Replayed, &pb.ReplayedStep{StepId: reply.StepId, OutputJson: reply.OutputJson}) {
				if i := slices.IndexFunc(links, func(l *link) bool { return l.key == gjson.Get(ran.OutputJson, "key").Str }); i >= 0 {
					links[i].step = ran.StepId
				}
			}
		}
		lookUps := func() {
			for range random.IntN(3) {
				x.careful([]*pb.Step{get(unique()), {ToolName: "fs.list", ArgumentsJson: `{"limit":1}`}}[random.IntN(2)])
			}
		}
		for len(links) < 8 {
			next := &link{key: fmt.Sprint(prefix, "/", len(links))}
			if len(links) > 0 {
				next.parent = links[random.IntN(len(links))]
			}
			links = append(links, next)
			learn(x.careful(call(next)))
			lookUps()
			target := links[random.IntN(len(links))]
			switch random.IntN(3) {
			case 0:
				learn(x.replace(target.step, call(target)))
			case 1: // the replacement fails, and is made good after some look-ups
				x.replace(target.step, invoice("nobody"))
				lookUps()
				repair := x.replacement(target.step, call(target))
				if random.IntN(2) == 0 {
					repair = x.carefulRequest(call(target))
					repair.Replay = true
				}
				learn(x.send(repair))
			}
		}
		require.NoError(t, x.commitCarefully(), "seed %d", seed)
		for _, l := range links[1:] {
			require.JSONEq(t, text(obj{"name": l.key, "parent": l.parent.key}), w.committed(t, l.key), "seed %d", seed)
		}
	}
}

func TestKeptCallsSurviveARestartAndAnUpdateCanReplace(t *testing.T) {
	w := private(t)
	x, customer := w.withCustomer(t)
	x.ok(put("picked", "cus-404"), write("note", "${steps.2.value}"))
	x.careful(invoice("${steps.2.value}"))
	w.start()
	reply := w.workflow(t, x.id).update("step", plain(put("picked", customer), "replaces", 2))
	require.Equal(t, "[3,4]", reply.Get("replayed.#.step_id").Raw)
	require.Equal(t, customer, w.file(t, "note"))
}

func TestNoReplacementUndoesACommandThatTheNodeCannotRunAgain(t *testing.T) {
	w := shared(t)
	x, u := w.begin(t), unique()
	x.ok(put(u, 1))
	x.capture(u, "built")
	for range 2 {
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.replacement(1, put(u, 2)))), "could not run again")
	}
	require.Equal(t, "built", w.file(t, u))
}
