package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// world is a node and the service behind its tools.
type world struct {
	*service
	node             *client.Client
	address, dataDir string
}

// call is one step of a plan.
type call struct {
	tool string
	args object
}

func (w *world) batch(ctx context.Context, id string, first uint32, calls []call) ([]*pb.ExecuteStepResponse, error) {
	request := &pb.ExecuteStepsRequest{TransactionId: id, StepId: first}
	for _, c := range calls {
		request.Steps = append(request.Steps, &pb.Step{ToolName: c.tool, ArgumentsJson: encode(c.args)})
	}
	reply, err := w.node.ExecuteSteps(ctx, request)
	return reply.GetResults(), err
}

func (w *world) outbox() (string, error) {
	lines, err := os.ReadFile(filepath.Join(w.dataDir, "outbox.jsonl"))
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return string(lines), err
}

// trouble is what goes wrong three quarters of the way through a plan.
type trouble string

const (
	badValue trouble = "a bad value"
	one503   trouble = "one 503"
	hopeless trouble = "a step that never succeeds"
)

// plan is a trip of bookings, emails, keys and files, with one invoice.
type plan struct {
	trip  string
	calls []call
	// fixes holds the right call for a step, which the agent thinks of only once that step is blamed.
	fixes map[uint32]call
}

// newPlan needs a multiple of 8 steps.
func (w *world) newPlan(trip string, steps int, trouble trouble) plan {
	p := plan{trip: trip, calls: make([]call, steps)}
	for i := range p.calls {
		name := fmt.Sprint(trip, "/", i+1)
		p.calls[i] = []call{
			{"kv.put", object{"key": name, "value": "noted"}},
			{"fs.write", object{"path": name, "contents": "Itinerary"}},
			{"book", object{"trip": trip}},
			{"effect.stage", object{"channel": "email", "payload": object{"subject": name, "text": fmt.Sprintf("Booked: ${steps.%d.id}", i)}}},
		}[i%4]
	}
	enters, fails := max(steps/4, 2), 3*steps/4
	lookUp := w.yields(object{"customer_id": trip})
	p.calls[0] = call{"record.insert", object{"table": "customers", "id": trip}}
	p.calls[enters-1] = lookUp
	p.calls[fails-1] = call{"record.insert", object{"table": "invoices", "id": trip,
		"fields": object{"customer_id": fmt.Sprintf("${steps.%d.customer_id}", enters)}, "references": object{"customer_id": "customers"}}}
	switch trouble {
	case badValue:
		p.calls[enters-1], p.fixes = w.yields(object{"customer_id": "cus-404"}), map[uint32]call{uint32(enters): lookUp}
	case one503:
		p.calls[fails-1] = call{"confirm", object{"question": w.script(answer{http.StatusServiceUnavailable, "try later"}, answer{http.StatusOK, object{}})}}
	case hopeless:
		p.calls[fails-1] = call{"confirm", object{"question": w.script(answer{http.StatusBadRequest, "the desk is closed for good"})}}
	}
	return p
}

// check compares the world with the plan: each step's effect is there once if it committed, and otherwise not at all.
func (w *world) check(ctx context.Context, p plan, committed bool) (err error) {
	outbox, err := w.outbox()
	if err != nil {
		return err
	}
	reader, err := w.node.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Rollback(ctx, "only read")) }()
	holds := func(tool string, args object, text string) int {
		result, failed := reader.Step(ctx, tool, args, client.ReportOnly())
		if refused := new(*client.StepError); !errors.As(failed, refused) {
			err = errors.Join(err, failed)
		}
		return min(strings.Count(result.GetOutputJson(), text), 1)
	}
	want, bookings := 0, 0
	if committed {
		want = 1
	}
	for i, c := range p.calls {
		got := want
		switch c.tool {
		case "kv.put":
			got = holds("kv.get", object{"key": c.args["key"]}, "noted")
		case "fs.write":
			got = holds("fs.read", object{"path": c.args["path"]}, "Itinerary")
		case "record.insert":
			got = holds("record.get", object{"table": c.args["table"], "id": p.trip}, p.trip)
		case "effect.stage":
			got = strings.Count(outbox, encode(c.args["payload"].(object)["subject"]))
		case "book":
			bookings += want
		}
		if got != want {
			return fmt.Errorf("%s: the effect of step %d (%s) is there %d times, not %d", p.trip, i+1, c.tool, got, want)
		}
	}
	if got := w.standing(p.trip); got != bookings {
		return fmt.Errorf("%s: %d bookings stand, not %d", p.trip, got, bookings)
	}
	for line := range strings.Lines(outbox) {
		if strings.Contains(line, `"`+p.trip+"/") && !w.stands(bookingID.FindString(line)) {
			return fmt.Errorf("%s: an email names a cancelled booking: %s", p.trip, line)
		}
	}
	return err
}
