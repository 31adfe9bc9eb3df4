package scenarios

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

var scenarios = []struct {
	name string
	play func(*stage)
}{
	{"undo-in-reverse", undoInReverse},
	{"redo-takes-up-an-offer", redoTakesUpAnOffer},
	{"unfinished-repair", unfinishedRepair},
	{"models-ids", modelsIDs},
	{"error-escapes-a-block", errorEscapesABlock},
	{"caught-error", caughtError},
	{"lost-answers", lostAnswers},
	{"conflict-with-an-earlier-try", conflictWithAnEarlierTry},
	{"undelivered-effects", undeliveredEffects},
	{"few-requests", fewRequests},
	{"big-integers", bigIntegers},
	{"kill-and-resume", killAndResume},
	{"interrupt-and-resume", interruptAndResume},
	{"kill-leaves-a-step-in-doubt", killLeavesAStepInDoubt},
	{"kill-during-undo", killDuringUndo},
	{"changed-code", changedCode},
	{"two-processes", twoProcesses},
	{"node-restarts-in-a-step", nodeRestartsInAStep},
	{"long-job", longJob},
}

func TestScenarios(t *testing.T) {
	node := nodetest.Start(t)
	for language, build := range actors {
		t.Run(language, func(t *testing.T) {
			command := build(t)
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) {
					scenario.play(&stage{
						T: t, node: node, address: node.Address, client: client.New(node.Address), command: command,
						id: language + "-" + scenario.name, gate: filepath.Join(t.TempDir(), "gate"),
					})
				})
			}
		})
	}
}

// saga numbers its functions from first, so that a stored result differs from a new one.
func saga(first int, functions ...Function) Plan {
	for i := range functions {
		functions[i].Number = strconv.Itoa(first + i)
	}
	return Plan{Functions: functions}
}

var (
	a, b, c = Function{Name: "a"}, Function{Name: "b"}, Function{Name: "c"}
	failing = Function{Name: "mail", Fail: "mailbox is full"}
)

func undoInReverse(s *stage) {
	plan := saga(1, a, Function{Name: "read", ReadOnly: true}, b, failing, c)
	run := s.start(plan).ends("do a -", "got a 1", "do read -", "got read 2", "do b -", "got b 3", "do mail -", "undo b 3", "undo a 1", "end failed")
	run.says("mailbox is full")
	require.Equal(s, run.key("do a"), run.key("undo a"))
	require.NotEqual(s, run.key("do a"), run.key("do b"))
	s.expect("ROLLED_BACK", "a UNDONE", "read UNDONE", "b UNDONE", "mail FAILED")

	s.start(plan).ends("end failed").says("mailbox is full")
}

// wrongCustomer bills the customer of step 2, who does not exist, and then redoes that step with a tool.
func wrongCustomer(tool string) (plan Plan, events []string) {
	plan = saga(1, a, b, c, Function{Name: "d"}, Function{
		Name: "bill", FailFor: "2",
		Fail: `insert on table "invoices" violates foreign key constraint "fk": Key (customer_id)=(2) is not present in table "customers".`,
	})
	plan.Calls = []Call{
		{ID: "call-1", Tool: "a"},
		{ID: "call-2", Tool: "b"},
		{ID: "call-3", Tool: "c"},
		{ID: "call-4", Tool: "bill", CustomerFrom: 2},
		{ID: "call-5", Tool: "redo_step", Arguments: fmt.Sprintf(`{"step": 2, "tool": %q, "arguments": {}}`, tool)},
	}
	return plan, []string{
		"do a -", "got a 1", "do b -", "got b 2", "do c -", "got c 3", "do bill 2", "caught bill foreign_key_violation",
		"undo c 3", "undo b 2", "do " + tool + " -", "do c -",
	}
}

func redoTakesUpAnOffer(s *stage) {
	plan, events := wrongCustomer("d")
	s.start(plan).ends(append(events, "do bill 4", "got redo_step 4", "end committed")...)
	s.expect("COMMITTED", "a COMPLETED", "b UNDONE", "c UNDONE", "bill FAILED", "d COMPLETED", "c COMPLETED", "bill COMPLETED")
}

func unfinishedRepair(s *stage) {
	plan, events := wrongCustomer("b")
	s.start(plan).ends(append(events, "do bill 2", "caught redo_step foreign_key_violation", "undo c 3", "undo b 2", "undo a 1", "end failed")...)
}

func modelsIDs(s *stage) {
	plan := saga(1, a, b, Function{Name: "read", ReadOnly: true})
	plan.Calls = []Call{
		{ID: "call-0", Tool: "a"},
		{ID: "call-0", Tool: "a"},
		{ID: "call-0", Tool: "b", Arguments: "null"},
		{ID: "", Tool: "a"},
		{ID: "", Tool: "a"},
		{ID: strings.Repeat("long", 250), Tool: "read"},
		{ID: strings.Repeat("long", 250), Tool: "read"},
		{ID: "call-1", Tool: "kv.list"},
	}
	s.start(plan).ends("do a -", "got a 1", "got a 1", "do b -", "got b 2", "do a -", "got a 1", "do a -", "got a 1",
		"do read -", "got read 3", "do read -", "got read 3", "caught kv.list unknown_tool", "end committed")
}

func errorEscapesABlock(s *stage) {
	plan := saga(1, a, b)
	plan.Calls, plan.Raise = []Call{{ID: "call-1", Tool: "a"}, {ID: "call-2", Tool: "b"}}, "the user said no"
	s.start(plan).ends("do a -", "got a 1", "do b -", "got b 2", "undo b 2", "undo a 1", "end failed").says("the user said no")
	s.expect("ROLLED_BACK", "a UNDONE", "b UNDONE")
}

func caughtError(s *stage) {
	caught := Function{Name: "read", Fail: "open notes.txt: no such file or directory", Catch: true}
	s.start(saga(1, a, caught, Function{Name: "b", Idempotent: true, Pause: "do"})).reaches("do b -").kill()

	// The step would succeed now, but its error is stored.
	caught.Fail = ""
	plan := saga(11, a, caught, Function{Name: "b", Idempotent: true})
	s.start(plan).ends("got a 1", "caught read file_not_found", "do b -", "got b 13", "end committed")
	s.expect("COMMITTED", "a COMPLETED", "read FAILED", "b COMPLETED")

	s.start(plan).ends("end committed")
}

func fewRequests(s *stage) {
	count := s.countRequests()
	s.start(saga(1, a, b, c)).ends("do a -", "got a 1", "do b -", "got b 2", "do c -", "got c 3", "end committed")
	require.Equal(s, 1, count("BeginTransaction"))
	require.Zero(s, count("HoldTransaction"))
	require.Equal(s, 1, count("InspectTransaction"), "only before the commit")
	require.LessOrEqual(s, count("ReportCall"), 1, "only the last report may go again, as the hold ends")
}

func bigIntegers(s *stage) {
	const above53Bits, above64Bits = "9007199254740993", "-123456789012345678901234567890"
	plan := Plan{
		Functions: []Function{{Name: "a", Number: above53Bits}, {Name: "b", Number: above64Bits}},
		Calls:     []Call{{ID: "call-1", Tool: "a", Arguments: `{"customer_id": ` + above64Bits + `}`}, {ID: "call-2", Tool: "b", CustomerFrom: 1}},
		Raise:     "undo it",
	}
	gotA, gotB, undoA, undoB := "got a "+above53Bits, "got b "+above64Bits, "undo a "+above53Bits, "undo b "+above64Bits
	s.start(plan).ends("do a "+above64Bits, gotA, "do b "+above53Bits, gotB, undoB, undoA, "end failed")

	s.id += "-stored"
	plan.Calls, plan.Functions[1].Pause = nil, "undo"
	s.start(plan).reaches(undoB).kill()
	s.openGate()
	s.start(plan).ends(gotA, gotB, undoB, undoA, "end failed")
}

func killAndResume(s *stage) {
	resumeAfter(s, (*actor).kill)
}

func interruptAndResume(s *stage) {
	resumeAfter(s, func(run *actor) {
		require.NoError(s, run.cmd.Process.Signal(syscall.SIGTERM))
		run.ends("do a -", "got a 1", "do b -", "end suspended")
	})
}

func resumeAfter(s *stage, stop func(*actor)) {
	// Being stopped is not an error that the code can catch.
	paused := Function{Name: "b", Idempotent: true, Pause: "do", Catch: true}
	first := s.start(saga(1, a, paused, c)).reaches("do b -")
	stop(first)
	s.openGate()
	second := s.start(saga(11, a, paused, c)).ends("got a 1", "do b -", "got b 12", "do c -", "got c 13", "end committed")
	require.Equal(s, first.key("do b"), second.key("do b"))
	s.expect("COMMITTED", "a COMPLETED", "b COMPLETED", "c COMPLETED")
}

func killLeavesAStepInDoubt(s *stage) {
	plan := saga(1, a, Function{Name: "charge", Pause: "do", Catch: true}, c)
	s.start(plan).reaches("do charge -").kill()
	s.openGate()
	for range 2 {
		s.start(plan).ends("got a 1", "end suspended").says("charge", "agenttx resolve "+s.id)
		s.expect("NEEDS_ATTENTION", "a COMPLETED", "charge FAILED")
	}

	_, err := s.client.ResolveTransaction(s.Context(), &pb.ResolveTransactionRequest{TransactionId: s.id})
	require.NoError(s, err)
	s.start(plan).ends("got a 1", "do charge -", "got charge 2", "do c -", "got c 3", "end committed")
	s.expect("COMMITTED", "a COMPLETED", "charge FAILED", "charge COMPLETED", "c COMPLETED")
}

func killDuringUndo(s *stage) {
	s.start(saga(1, a, Function{Name: "b", Pause: "undo"}, c, failing)).reaches("undo b 2").kill()
	run := s.start(saga(11, a, b, c, failing)).ends("got a 1", "got b 2", "got c 3", "undo b 2", "undo a 1", "end failed")
	run.says("mailbox is full")
	s.expect("ROLLED_BACK", "a UNDONE", "b UNDONE", "c UNDONE", "mail FAILED")
}

func changedCode(s *stage) {
	last := Function{Name: "last", ReadOnly: true, Pause: "do"}
	s.start(saga(1, a, b, last)).reaches("do last -").kill()
	s.openGate()
	s.start(saga(1, a, Function{Name: "renamed", Catch: true}, last)).ends("got a 1", "end suspended").says("renamed")
	s.start(saga(1, a)).ends("got a 1", "end suspended")
	s.start(saga(1, a, b, last)).ends("got a 1", "got b 2", "do last -", "got last 3", "end committed")
}

func twoProcesses(s *stage) {
	plan := saga(1, a, Function{Name: "b", Idempotent: true, Pause: "do"}, Function{Name: "c"})
	first := s.start(plan).reaches("do b -")
	second := s.start(plan).reaches("start")
	// Longer than a hold outlives a dropped request: the second must wait all the same.
	time.Sleep(time.Second)
	lines, _ := second.events()
	require.Equal(s, []string{"start"}, lines)

	first.kill()
	second.reaches("do b -")
	third := s.start(plan).reaches("start")
	s.openGate()
	second.ends("got a 1", "do b -", "got b 2", "do c -", "got c 3", "end committed")
	third.ends("end committed")
}

func nodeRestartsInAStep(s *stage) {
	run := s.start(saga(1, a, Function{Name: "b", Pause: "do"}, c)).reaches("do b -")
	s.node.Kill()
	s.openGate()
	s.node.Restart()
	run.ends("do a -", "got a 1", "do b -", "got b 2", "do c -", "got c 3", "end committed")
	s.expect("COMMITTED", "a COMPLETED", "b COMPLETED", "c COMPLETED")
}

func longJob(s *stage) {
	steps := nodetest.Scale(10_000)
	finished := steps * 99 / 100
	functions := make([]Function, steps)
	var want []string
	for i := range functions {
		name := fmt.Sprint("document-", i+1)
		functions[i] = Function{Name: name, ReadOnly: true}
		if i >= finished {
			want = append(want, "do "+name+" -")
		}
		want = append(want, fmt.Sprint("got ", name, " ", i+1))
	}
	plan := saga(1, functions...)
	plan.Functions[finished].Pause = "do"
	resumed := want[finished]
	s.start(plan).reaches(resumed).kill()

	started := time.Now()
	run := s.start(plan).reaches(resumed)
	s.Logf("reached step %d again after %v", finished+1, time.Since(started).Round(time.Millisecond))
	s.openGate()
	run.ends(slices.Concat(want, []string{"end committed"})...)
}
