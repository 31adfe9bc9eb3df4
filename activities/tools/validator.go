package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// validator is one compilation of a schema.
type validator struct {
	*jsonschema.Schema
	// allowance is nil unless a pattern backtracks. Such a validator serves one
	// check at a time, since a pattern is not told which check it matches for.
	allowance *allowance
}

func newValidator(text json.RawMessage) (*validator, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	const name = "agenttx:///input_schema"
	compiler := jsonschema.NewCompiler()
	// Callers send schemas too, and the default loader would read the node's files.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	v, shared := &validator{}, &allowance{}
	compiler.UseRegexpEngine(func(source string) (jsonschema.Regexp, error) {
		pattern, err := compilePattern(source, shared)
		// Checks come here too, for "format": "regex", and must not change v.
		if _, limited := pattern.(backtracking); limited && v.Schema == nil {
			v.allowance = shared
		}
		return pattern, err
	})
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, err
	}
	if v.Schema, err = compiler.Compile(name); err != nil {
		return nil, fmt.Errorf("not a valid JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return v, nil
}

// validators are the compilations of one schema. They are safe for concurrent use.
type validators struct {
	text json.RawMessage
	// shared serves every check if no pattern backtracks. Else each takes an idle one.
	shared *validator
	idle   chan *validator
}

func newValidators(text json.RawMessage) (*validators, error) {
	first, err := newValidator(text)
	if err != nil {
		return nil, err
	}
	if first.allowance == nil {
		return &validators{shared: first}, nil
	}
	const maxIdle = 8
	all := &validators{text: bytes.Clone(text), idle: make(chan *validator, maxIdle)}
	all.idle <- first
	return all, nil
}

// validate returns the validator's verdict, which is void if spent has an error.
func (all *validators) validate(value any) (spent allowance, verdict error) {
	if all.shared != nil {
		return allowance{}, all.shared.Validate(value)
	}
	var v *validator
	select {
	case v = <-all.idle:
	default:
		// Waiting instead would let one slow check hold up the tool's other callers.
		v, _ = newValidator(all.text) // it compiled before
	}
	v.allowance.left = patternTime
	verdict = v.Validate(value)
	spent, *v.allowance = *v.allowance, allowance{}
	select {
	case all.idle <- v:
	default:
	}
	return spent, verdict
}
