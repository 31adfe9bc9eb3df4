package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// validator is one compilation of a schema. It serves one check at a time,
// since the library does not tell its hooks which check they run for.
type validator struct {
	root         *jsonschema.Schema
	readsNumbers bool
	allowance    allowance
	memo         memo
}

// newValidator gives up if the schema's patterns take longer than compileTime to compile.
func newValidator(text json.RawMessage) (*validator, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	if hasOutsizeNumber(doc) {
		return nil, fmt.Errorf("the schema has a number whose length or exponent is over %d", maxDigits)
	}
	const name = "agenttx:///input_schema"
	compiler := jsonschema.NewCompiler()
	// Callers send schemas too, and the default loader would read the node's files.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	v := &validator{}
	// Checks come here too, for "format": "regex".
	compiler.UseRegexpEngine(func(source string) (jsonschema.Regexp, error) {
		v.allowance.step()
		return compilePattern(source, &v.allowance)
	})
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, err
	}
	if v.allowance.within(compileTime, func() { v.root, err = compiler.Compile(name) }) != nil {
		return nil, errors.New("the schema's patterns take too long to compile")
	} else if err != nil {
		return nil, fmt.Errorf("not a valid JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	v.bound(blankSchema())
	return v, nil
}

var blankSchema = sync.OnceValue(func() *jsonschema.Schema {
	const name = "agenttx:///blank"
	compiler := jsonschema.NewCompiler()
	_ = compiler.AddResource(name, map[string]any{"title": ""}) // the name is new
	return compiler.MustCompile(name)
})

// validators are the compilations of one schema. They are safe for concurrent use.
type validators struct {
	text json.RawMessage
	idle chan *validator
}

// compileTime is far more than a real schema takes, also on a busy machine.
const compileTime = 3 * time.Second

func newValidators(text json.RawMessage) (*validators, error) {
	first, err := newValidator(text)
	if err != nil {
		return nil, err
	}
	const spare = 8
	all := &validators{text: bytes.Clone(text), idle: make(chan *validator, runtime.GOMAXPROCS(0)+spare)}
	all.idle <- first
	return all, nil
}

// validate returns the library's verdict, or why there is none.
func (all *validators) validate(value any, limit time.Duration) (stopped *gaveUp, verdict error) {
	var v *validator
	select {
	case v = <-all.idle:
	default:
		// Waiting instead would let one slow check hold up the tool's other callers.
		if v, _ = newValidator(all.text); v == nil {
			return &gaveUp{lacked: "time"}, nil // nothing else can fail, since it compiled before
		}
	}
	if v.readsNumbers && hasOutsizeNumber(value) {
		stopped = &gaveUp{lacked: "digits"}
	} else {
		stopped = v.allowance.within(limit, func() { verdict = v.root.Validate(value) })
	}
	v.memo = memo{}
	select {
	case all.idle <- v:
	default:
	}
	return stopped, verdict
}
