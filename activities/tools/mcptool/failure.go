package mcptool

import (
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// This file decides whether a tool that failed may have done its work.

const undecodable = "the result cannot be decoded"

// refusals are the codes with which a server turns a request away before its tool runs.
var refusals = []int64{
	jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams,
	mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion, mcp.CodeURLElicitationRequired,
}

// The SDKs give faults of the input and of the output the same code, or none. Only their words differ.
var (
	neverRan = lazy.Regexp(`(?i)^(?:Error: |MCP error -?\d+: )*(?:Input validation error|Invalid arguments for |validating "arguments"|` +
		`Unknown tool|Tool \S+ not found|(?:Error executing tool \S+ )?\d+ validation errors? for (?:\w+Arguments\b|call\[))`)
	badResult = lazy.Regexp(`(?i)output[ _]?(?:validation|schema)|structured[ _]?content|(?:validating tool|marshaling|invalid tool) output|` +
		`Invalid (?:tools/call|task creation) result|Unexpected return type|validation errors? for \w*(?:Output|Result|Content)\b|` +
		`Unable to serialize|not JSON serializable|circular structure|serialize a BigInt|^` + undecodable)
	// badModel is how Python's SDK rejects a result that is a class of the tool's own.
	badModel = lazy.Regexp(`^Error executing tool \S+ \d+ validation errors? for `)
	// quotedCode is a protocol error that TypeScript's SDK has turned into an error result.
	quotedCode = lazy.Regexp(`^MCP error (-?\d+): `)
	cutShort   = lazy.Regexp(`(?i)timed out|request timeout|connection closed|request (?:was )?cancell?ed`)
)

// failure is an error as a server reported it, with its secrets masked.
type failure struct {
	text string
	// code is nil for an error result, as opposed to a JSON-RPC error.
	code *int64
	// checksOutput means that the tool has an output schema.
	checksOutput bool
}

func (f failure) result() tools.Result {
	if quoted := quotedCode().FindStringSubmatch(f.text); quoted != nil && f.code == nil {
		code, _ := strconv.ParseInt(quoted[1], 10, 64)
		f.code = &code
	}
	switch {
	case neverRan().MatchString(f.text):
		return tools.Result{Outcome: tools.Refused}
	case badResult().MatchString(f.text), f.checksOutput && badModel().MatchString(f.text):
		// The usual hint for these words would blame the arguments.
		hint := hints.New(hints.Unknown, "", "", "The tool may have done its work, but its result is faulty: "+f.text+". Check before you send the step again.")
		return tools.Result{Outcome: tools.Unknown, Hint: &hint}
	case f.code == nil:
		return tools.Reported(f.text)
	case slices.Contains(refusals, *f.code):
		return tools.Result{Outcome: tools.Refused}
	}
	return tools.Result{Outcome: tools.Unknown, Unanswered: tools.Reported(f.text).Unanswered || cutShort().MatchString(f.text)}
}
