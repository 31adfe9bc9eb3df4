package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// clues says how much a random plan leaves to go by.
type clues int

const (
	// fair plans can be solved from their record: a plain value that is copied by hand keeps a matching name.
	fair clues = iota
	// ambiguous plans also copy plain values under any name, and give other things the same id.
	ambiguous
	// invented plans have no cause: the agent makes the bad value up in the step that fails.
	invented
)

// plot is a random plan in the making. One step yields a bad value, up to three
// carry it on, and the last one fails on it. The steps between them hold look-alikes.
type plot struct {
	*rand.Rand
	service *service
	clues   clues
	folder  string

	calls []call
	cause uint32
	// entity is what the bad value identifies, such as "customer".
	entity string
	value  any
	// plain is set for a small number or an ordinary word.
	plain bool
	// reference and name are where the value was last seen.
	reference, name string
	// innocent refers to a good value of the same kind.
	innocent string
}

func pick[T any](p *plot, choices ...T) T { return choices[p.IntN(len(choices))] }

var entities = []string{"customer", "order", "account", "product", "warehouse", "invoice"}

func newPlot(s *service, seed uint64, clues clues) *plot {
	p := &plot{Rand: rand.New(rand.NewPCG(seed, 0)), service: s, clues: clues, folder: fmt.Sprint("plan ", clues, " ", seed)}
	p.entity = pick(p, entities...)
	p.value = pick[any](p, 1+p.IntN(20), 1000+p.IntN(90000), pick(p, "acme", "globex", "north"),
		fmt.Sprintf("%.3s-%d", p.entity, 100+p.IntN(900)), fmt.Sprintf("%.3s_N%x", p.entity, p.Uint32()),
		fmt.Sprintf("a%07x-%04x-4000-8000-%012x", p.IntN(1<<28), p.IntN(1<<16), p.Int64N(1<<48)))
	text, isText := p.value.(string)
	p.plain = !isText || !strings.ContainsAny(text, "-_")

	p.innocent = p.add(s.yields(object{p.field(): p.nearMiss()}), p.field())
	p.distract()
	if clues != invented {
		p.plant()
		for range p.IntN(4) {
			p.distract()
			p.carry()
		}
	}
	p.distract()
	p.fail()
	return p
}

// add appends a call, and returns a reference to a path in its output.
func (p *plot) add(c call, path string) string {
	p.calls = append(p.calls, c)
	return fmt.Sprintf("${steps.%d.%s}", len(p.calls), path)
}

func (p *plot) field() string { return p.entity + "_id" }

func (p *plot) spelling() string { return pick(p, p.field(), p.field(), p.entity+"Id") }

func (p *plot) otherEntity() string {
	for {
		if other := pick(p, entities...); other != p.entity {
			return other
		}
	}
}

// nearMiss looks like the bad value and is not.
func (p *plot) nearMiss() any {
	if n, isNumber := p.value.(int); isNumber {
		return pick(p, n+1, n*10, n*10+1, -n)
	}
	text := p.value.(string)
	return pick(p, text+"0", text[:len(text)-1], "x"+text, strings.ToUpper(text))
}

func (p *plot) plant() {
	p.name = pick(p, "id", p.spelling(), "ref")
	output, path := object{p.name: p.value, "status": "active"}, p.name
	switch p.IntN(3) {
	case 0:
		output, path = object{"data": output}, "data."+path
	case 1:
		output, path = object{"items": []any{object{p.name: p.nearMiss()}, output}}, "items.1."+path
	}
	p.reference = p.add(p.service.yields(output), path)
	p.cause = uint32(len(p.calls))
}

// take is the bad value as the argument of this name: a reference, or a copy.
func (p *plot) take(name string) any {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	telling := p.name != "value" && (fold(name) == fold(p.name) || p.name == "id" && strings.HasSuffix(fold(name), "id"))
	if p.clues == invented || p.IntN(3) > 0 && (!p.plain || telling || p.clues == ambiguous) {
		return p.value
	}
	return p.reference
}

// carry moves the bad value on through a service, a key, a record or a file.
func (p *plot) carry() {
	name, place := pick(p, p.spelling(), p.spelling(), "owner"), fmt.Sprint(p.folder, "/note ", len(p.calls))
	var write, read call
	path := name
	switch _, isText := p.value.(string); p.IntN(5) {
	case 0:
		write, read, path = call{"kv.put", object{"key": place, "value": object{name: p.take(name), "seen": true}}}, call{"kv.get", object{"key": place}}, "value."+name
	case 1:
		write, read = call{"record.insert", object{"table": "notes", "id": place, "fields": object{name: p.take(name)}}}, call{"record.get", object{"table": "notes", "id": place}}
	case 2:
		write, read, path, name = call{"kv.put", object{"key": place, "value": p.take("value")}}, call{"kv.get", object{"key": place}}, "value", "value"
	case 3:
		if isText {
			write, read, path, name = call{"fs.write", object{"path": place, "contents": p.take("contents")}}, call{"fs.read", object{"path": place}}, "contents", "contents"
			break
		}
		fallthrough
	default:
		p.reference, p.name = p.add(p.service.asking(object{name: p.take(name), "limit": 5}, answer{http.StatusOK, object{name: p.value, "checked": true}}), name), name
		return
	}
	p.add(write, "")
	p.distract()
	p.reference, p.name = p.add(read, path), name
}

// distract adds up to three steps that have nothing to do with the bad value.
func (p *plot) distract() {
	for range p.IntN(4) {
		place, same := fmt.Sprint(p.folder, "/other ", len(p.calls)), p.nearMiss()
		if p.plain {
			same = p.value // Only a plain value turns up twice by chance.
		}
		choices := []call{
			p.service.yields(object{p.spelling(): p.nearMiss()}),
			p.service.yields(object{"id": p.nearMiss(), pick(p, "count", "page", "total", "label"): same}),
			p.service.yields(object{p.otherEntity() + "_id": same}),
			p.service.yields(object{"name": "size", "value": same}),
			{"kv.put", object{"key": place, "value": same}},
			{"record.insert", object{"table": "others", "id": place, "fields": object{p.field(): p.nearMiss(), "quantity": same}}},
			{"fs.write", object{"path": place, "contents": fmt.Sprint("about ", p.nearMiss())}},
		}
		if p.clues == ambiguous {
			choices = append(choices, p.service.yields(object{"id": same, "kind": p.otherEntity()}))
		}
		p.add(pick(p, choices...), "")
	}
}

// fail adds the step that trips over the bad value.
func (p *plot) fail() {
	name, table := p.spelling(), p.entity+"s"
	args := object{name: p.take(name), p.otherEntity() + "_id": p.innocent, "quantity": 1 + p.IntN(20)}
	refusal := pick(p,
		answer{},
		answer{http.StatusConflict, fmt.Sprintf("ERROR: insert or update on table \"lines\" violates foreign key constraint \"lines_fkey\"\nDETAIL: Key (%s)=(%v) is not present in table %q.", p.field(), p.value, table)},
		answer{http.StatusUnprocessableEntity, object{"title": "Validation failed", "errors": []any{object{"pointer": "#/" + name, "detail": "is not valid"}}}},
		answer{http.StatusNotFound, object{"error": object{"message": fmt.Sprintf("No such %s: '%v'", p.entity, p.value)}}},
		answer{http.StatusBadRequest, fmt.Sprintf("%s %q is closed", p.entity, fmt.Sprint(p.value))},
	)
	if refusal.status == 0 {
		p.add(call{"record.insert", object{"table": "lines", "id": p.folder, "fields": args, "references": object{name: table}}}, "")
		return
	}
	if refusal.status != http.StatusUnprocessableEntity && p.IntN(3) == 0 {
		args["billing"] = object{name: p.innocent} // Only the quoted value tells the two apart.
	}
	if p.IntN(3) == 0 {
		args = object{"lines": []any{args}}
	}
	p.add(p.service.asking(args, refusal), "")
}

// score counts plans by the step that the node blamed, and by whether it called that a guess.
// A certain cause is short if it is after the true one, so that it undoes nothing good.
type score struct{ certainRight, certainShort, certainWrong, guessedRight, guessedWrong, noCause int }

func (s *score) add(reply *pb.ExecuteStepResponse, cause uint32) {
	switch right := reply.CauseStep == cause; {
	case reply.CauseStep == 0:
		s.noCause++
	case reply.CauseIsGuess && right:
		s.guessedRight++
	case reply.CauseIsGuess:
		s.guessedWrong++
	case right:
		s.certainRight++
	case cause != 0 && reply.CauseStep > cause:
		s.certainShort++
	default:
		s.certainWrong++
	}
}

// scoreJumps runs the random plans with the seeds from first on.
func (w *world) scoreJumps(ctx context.Context, first uint64, plans int, clues clues) (s score, err error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for seed := first; seed < first+uint64(plans); seed++ {
		group.Go(func() error {
			p := newPlot(w.service, seed, clues)
			tx, err := w.node.Begin(ctx)
			if err != nil {
				return err
			}
			replies, err := w.batch(ctx, tx.ID(), 1, p.calls)
			if err != nil {
				return err
			}
			last := replies[len(replies)-1]
			if len(replies) < len(p.calls) || last.Status != pb.StepStatus_STEP_STATUS_ROLLBACK_TRIGGERED {
				return fmt.Errorf("plan %d should fail at step %d: %v", seed, len(p.calls), last)
			}
			mu.Lock()
			s.add(last, p.cause)
			mu.Unlock()
			return tx.Rollback(ctx, "scored")
		})
	}
	err = group.Wait()
	return s, err
}
