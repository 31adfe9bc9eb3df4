package session

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// An undo that writes back what `before` read would erase whatever was written
// since. So the same read is made after the step and again before its undo.

// reading is the values at a tool's Restores. One that is absent is nil.
type reading []*jsonval.Value

func readingOf(tool *tool, output string) (values reading) {
	doc := jsonval.Parse(output)
	for _, path := range tool.Restores {
		values = append(values, template.Select(doc, path))
	}
	return values
}

func (r reading) digests() (digests []string) {
	for _, value := range r {
		// An undo restores absence by sending null, which a service may store or take as "remove".
		digests = append(digests, derive(jsonval.Canonical(cmp.Or(value.Raw(), "null"))))
	}
	return digests
}

// readAgain runs a tool's Before. To hear that the thing is gone is a reading too.
func (j *job) readAgain(ctx context.Context, tool *tool, action *record.Action) (reading, *agenttxv1.Failure, error) {
	call := tools.Call{
		Transaction: j.id, Step: action.Step, Tool: action.Tool,
		Phase: tools.PhaseBefore, Key: action.Key, Args: []byte(action.Arguments),
	}
	// A try's id has this number in it, and must not be that of an earlier read.
	read := &record.Progress{Begun: rand.Uint32N(1 << 31)}
	if err := j.try(ctx, tries{tool: tool, action: tool.Before, call: call, progress: read}); err != nil {
		return nil, nil, err
	}
	category := hints.Category(read.Failure.GetCategory())
	if read.Failure != nil && category != hints.MissingRecord && category != hints.FileNotFound {
		return nil, read.Failure, nil
	}
	return readingOf(tool, read.Output), nil, nil
}

// noteAfter records how the step has left what its undo restores. If that cannot be read, the step still stands.
func (s *step) noteAfter(ctx context.Context) error {
	// The read may take long, and a crash in it must not put the step in doubt.
	if err := s.apply(func(tx *store.Tx) error { tx.SetAction(s.action); return nil }); err != nil {
		return err
	}
	after, _, err := s.readAgain(ctx, s.tool, s.action)
	s.action.After = after.digests()
	return err
}

// lookBeforeUndo reports that an undo has nothing left to do, or says why it must not run.
func (p *pass) lookBeforeUndo(ctx context.Context, tool *tool, action *record.Action) (restored bool, problem string, err error) {
	values, failure, err := p.readAgain(ctx, tool, action)
	if err != nil {
		return false, "", err
	}
	if failure != nil {
		return false, "its undo waits, since what it would overwrite cannot be read: " + brief(failure), nil
	}
	earlier := readingOf(tool, action.Before)
	now, before, after := values.digests(), earlier.digests(), action.After
	if len(after) != len(now) {
		after = before
	}
	if slices.Equal(now, before) {
		// An undo that names more than these values, or a step that has not changed them, may have more to it.
		changedThem := !slices.Equal(after, before) || action.Progress.Outcome != string(tools.OK)
		return changedThem && !tool.UndoNeedsResult && !tool.UndoByKey, "", nil
	}
	// The step's own change may not have been seen: it was in doubt, or slow to show.
	unseen := slices.Equal(after, before)
	err = p.Store.View(p.id, func(tx *store.Tx) error {
		for i, path := range tool.Restores {
			ours := now[i] == after[i] || now[i] == tx.RestoredAs(after[i])
			ours = ours || unseen && fromArguments(values[i], earlier[i], action.Arguments)
			if !ours && now[i] != before[i] {
				problem, action.WouldOverwrite = p.changedProblem(path, len(action.After) > 0), true
			}
		}
		return nil
	})
	return false, problem, err
}

func (p *pass) changedProblem(path []string, sure bool) string {
	what, who := "what it wrote", "someone else has changed it since"
	if len(path) > 0 {
		what = fmt.Sprintf("'%.64s'", strings.Join(path, "."))
	}
	if !sure {
		who = "it has changed in a way that the step does not explain"
	} else if p.leftSome {
		who = "it has been changed since, by someone else or by a later step that is not undone"
	}
	return fmt.Sprintf("its undo would overwrite %s, and %s. `%s --restore` undoes it all the same, and so loses that change", what, who, p.resolveCommand())
}

// fromArguments reports that all which differs between two values is gone, or stands in a step's arguments.
func fromArguments(now, before *jsonval.Value, arguments string) bool {
	sent := map[string]bool{}
	for node := range jsonval.Parse(arguments).Walk() {
		sent[node.Text()] = true
	}
	for node := range now.Walk() {
		if len(node.Members()) == 0 && node.Text() != before.Get(node.Path...).Text() && !sent[node.Text()] {
			return false
		}
	}
	return true
}

// lookAfterUndo records what a restored object has become. A service stamps it with a new
// version or time, which the undo of an older step must not take for somebody's change.
// It also catches a service that has ignored a null, or an undo over what was found.
func (p *pass) lookAfterUndo(ctx context.Context, tool *tool, action *record.Action, found reading) (problem string, err error) {
	before := readingOf(tool, action.Before)
	uncertain := found != nil || slices.Contains(before, nil)
	if !uncertain && !slices.ContainsFunc(before, func(value *jsonval.Value) bool { return value.IsObject() || value.IsList() }) {
		return "", nil
	}
	values, failure, err := p.readAgain(ctx, tool, action)
	if failure != nil && uncertain {
		return "its undo has run, but what it left cannot be read: " + brief(failure), nil
	} else if err != nil || values == nil {
		return "", err
	}
	was, now := before.digests(), values.digests()
	if slices.Equal(now, found.digests()) && !slices.Equal(now, was) {
		return "its undo has run, and has changed nothing", nil
	}
	for i, path := range tool.Restores {
		if before[i] == nil && now[i] != was[i] {
			return fmt.Sprintf("'%.64s' was absent before it, and the undo's null has not removed it", strings.Join(path, ".")), nil
		}
	}
	return "", p.Store.Update(p.id, func(tx *store.Tx) error {
		for i := range was {
			tx.SetRestoredAs(was[i], now[i])
		}
		return nil
	})
}
