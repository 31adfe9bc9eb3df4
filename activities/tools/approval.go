package tools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/spelling"
)

// Always is the Approval of a tool whose every call needs it.
var Always = &Schema{JSON: []byte("true")}

// A schema's keywords, by what their values are.
var (
	ofSchemas    = strings.Fields("not if then else items contains additionalProperties additionalItems propertyNames unevaluatedItems unevaluatedProperties contentSchema allOf anyOf oneOf prefixItems")
	ofNamedOnes  = strings.Fields("properties patternProperties dependentSchemas dependencies $defs definitions")
	ofPlainValue = strings.Fields(`type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern format
		maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required dependentRequired contentEncoding contentMediaType
		title description default deprecated readOnly writeOnly examples $schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment`)
	keywords = slices.Concat(ofSchemas, ofNamedOnes, ofPlainValue)
)

// NewApproval is like NewSchema, but refuses an unknown keyword: it would be ignored, and could let calls through.
func NewApproval(text json.RawMessage) (*Schema, error) {
	if err := CheckSchemaSize(text); err != nil {
		return nil, err
	} else if stray := strayKeyword(jsonval.Parse(text)); stray != "" {
		if near, found := spelling.Nearest(stray, keywords); found {
			return nil, fmt.Errorf("%q is no keyword of JSON Schema; did you mean %q?", stray, near)
		}
		return nil, fmt.Errorf(`%q is no keyword of JSON Schema; an argument's name goes under "properties"`, stray)
	}
	return NewSchema(text)
}

// strayKeyword looks in a schema, or a list of them.
func strayKeyword(schema *jsonval.Value) (stray string) {
	for _, member := range schema.Members() {
		switch {
		case schema.IsList() || slices.Contains(ofSchemas, member.Name):
			stray = cmp.Or(stray, strayKeyword(member.Value))
		case slices.Contains(ofNamedOnes, member.Name):
			for _, named := range member.Members() {
				stray = cmp.Or(stray, strayKeyword(named.Value))
			}
		case !slices.Contains(ofPlainValue, member.Name):
			return member.Name
		}
	}
	return stray
}

// NeedsApproval reports whether a call is to be held. So is one whose check cannot be finished.
func (t *Tool) NeedsApproval(args []byte) bool {
	if t.Approval == nil || t.Approval == Always {
		return t.Approval == Always
	}
	fault := t.Approval.Check(args)
	return fault == nil || fault.Category == hints.Timeout
}
