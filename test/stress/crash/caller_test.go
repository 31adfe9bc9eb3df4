package crash

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// This file is the program that runs a saga. It is the test binary, started again.

const scriptVariable = "AGENTTX_CRASH_SCRIPT"

func TestMain(m *testing.M) {
	text := os.Getenv(scriptVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var c caller
	if err := json.Unmarshal([]byte(text), &c.script); err != nil {
		panic(err)
	}
	c.run()
}

// The kinds of function, which are also their tools at the service.
const (
	functionPrefix = "fn-"
	idempotent     = functionPrefix + "idempotent"
	undoneByKey    = functionPrefix + "undone-by-key"
	plain          = functionPrefix + "plain"
	irreversible   = functionPrefix + "irreversible"
	readOnly       = functionPrefix + "read-only"
)

// script is a saga's code.
type script struct {
	ID, Node, Service string
	Steps             []scripted
	// GivesUp makes the code return an error after its last step.
	GivesUp bool
	// DiesAfter names the step on whose return the caller kills itself.
	DiesAfter string
}

// scripted is a step, which runs a kind of function or a tool of the node.
type scripted struct {
	Name, Tool, Arguments string
	// Refuses makes a function fail, and Stumbles makes it ask for a second try.
	Refuses, Stumbles bool
	// Vital makes the code return the step's error.
	Vital bool
}

// point is a place in a caller's code.
type point string

const (
	beforeStep   point = "as it sent a step"
	beforeEffect point = "in a function, before its effect"
	afterEffect  point = "in a function, after its effect"
	afterStep    point = "between steps"
	beforeUndo   point = "in an undo, before its effect"
	afterUndo    point = "in an undo, after its effect"
	committing   point = "during the commit"
	rollingBack  point = "during the rollback"
	afterRun     point = "after Run"
)

// event is a line that a caller prints at each point.
type event struct {
	At        point
	Step, Key string
	// Result is a step's, or Run's verdict. Error is the text of their error.
	Result, Error string
}

// The verdicts that are no outcome of a transaction.
const stoppedByResidue, stoppedOtherwise = "residue", "suspended"

type caller struct {
	script
	telling sync.Mutex
}

// tell reports a point and waits to be let past it, so that a kill can hit just there.
func (c *caller) tell(e event) {
	c.telling.Lock()
	defer c.telling.Unlock()
	err := json.NewEncoder(os.Stdout).Encode(e)
	if e.At == afterStep && e.Step == c.DiesAfter {
		self, _ := os.FindProcess(os.Getpid()) // it exists
		_ = self.Kill()
	}
	if _, gone := os.Stdin.Read(make([]byte, 1)); err != nil || gone != nil {
		os.Exit(1)
	}
}

func (c *caller) run() {
	err := client.New(c.Node, client.WithResendFor(nodetest.Patience)).Run(context.Background(), c.ID, c.body)
	_, undelivered := errors.AsType[*client.UndeliveredError](err)
	_, residue := errors.AsType[*client.ResidueError](err)
	verdict := stoppedOtherwise
	switch {
	case err == nil || undelivered:
		verdict = "COMMITTED"
	case errors.Is(err, client.ErrRolledBack):
		verdict = "ROLLED_BACK"
	case residue:
		verdict = stoppedByResidue
	}
	c.tell(event{At: afterRun, Result: verdict, Error: fmt.Sprint(err)})
}

func (c *caller) body(tx *client.Saga) error {
	for _, step := range c.Steps {
		c.tell(event{At: beforeStep, Step: step.Name})
		result, err := c.take(tx, step)
		failure, failed := errors.AsType[*client.StepError](err)
		switch {
		case failed:
			c.tell(event{At: afterStep, Step: step.Name, Error: cmp.Or(failure.Text, "no text")})
			if step.Vital {
				c.tell(event{At: rollingBack})
				return err
			}
		case err != nil:
			return err
		default:
			c.tell(event{At: afterStep, Step: step.Name, Result: string(result)})
		}
	}
	if c.GivesUp {
		c.tell(event{At: rollingBack})
		return errors.New("the code gave up")
	}
	c.tell(event{At: committing})
	return nil
}

func (c *caller) take(tx *client.Saga, step scripted) (json.RawMessage, error) {
	if !strings.HasPrefix(step.Tool, functionPrefix) {
		return client.Call[json.RawMessage](tx, step.Name, step.Tool, json.RawMessage(step.Arguments))
	}
	action := client.Action[json.RawMessage]{
		ReadOnly: step.Tool == readOnly, Irreversible: step.Tool == irreversible,
		Idempotent: step.Tool == idempotent, UndoByKey: step.Tool == undoneByKey,
		// Each run of the caller stumbles anew, and that must not use the tries up.
		Tries: 10,
		Do:    func(ctx context.Context) (json.RawMessage, error) { return c.do(ctx, &step) },
	}
	if !action.ReadOnly && !action.Irreversible {
		action.Undo = func(ctx context.Context, result json.RawMessage) error { return c.undo(ctx, step, result) }
	}
	return client.Step(tx, step.Name, action)
}

func (c *caller) do(ctx context.Context, step *scripted) (result json.RawMessage, err error) {
	key := client.Key(ctx)
	c.tell(event{At: beforeEffect, Step: step.Name, Key: key})
	switch {
	case step.Stumbles:
		step.Stumbles = false
		return nil, client.Retry(errors.New("not now"))
	case step.Refuses:
		// No two are alike, so that a second run would show.
		return nil, client.Refused(fmt.Errorf("refused in process %d", os.Getpid()))
	case step.Tool == readOnly:
		result = fmt.Appendf(nil, `{"id":%q}`, rand.Text())
	default:
		header := http.Header{}
		if step.Tool == idempotent {
			header.Set("Idempotency-Key", key)
		}
		result, err = request(ctx, http.MethodPost, c.Service+"/do/"+step.Tool, header, fmt.Sprintf(`{"tag":%q,"key":%q}`, c.ID+"#"+step.Name, key))
	}
	c.tell(event{At: afterEffect, Step: step.Name, Key: key})
	return result, err
}

func (c *caller) undo(ctx context.Context, step scripted, result json.RawMessage) error {
	key := client.Key(ctx)
	c.tell(event{At: beforeUndo, Step: step.Name, Key: key})
	target := struct{ ID string }{key}
	if step.Tool != undoneByKey {
		if err := json.Unmarshal(result, &target); err != nil {
			return err
		}
	}
	err := takeBack(ctx, c.Service, step.Tool, target.ID)
	c.tell(event{At: afterUndo, Step: step.Name, Key: key})
	return err
}

// takeBack undoes the service's entry with an id or key, if there is one.
func takeBack(ctx context.Context, service, tool, name string) error {
	_, err := request(ctx, http.MethodDelete, service+"/"+tool+"/"+name, http.Header{}, "")
	return err
}

func request(ctx context.Context, method, url string, header http.Header, body string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = header
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}
