package mcpserver

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// result is a tool's answer. Hosts show a model the text or the fields, so each tells it all.
type result struct {
	fields map[string]any
	// detail says in the text what the fields hold. message, in both, says what happened and what to send next.
	detail, message string
	isError         bool
	pictures        []mcp.Content

	// ran means that the node answered for a step, and skipped that the call never left the line.
	ran, skipped bool
	// failed and rewound stop the commits and the steps that wait behind this call.
	failed, rewound bool
	// inDoubt means that the call may have run, so an equal one must keep its ticket.
	inDoubt bool
}

func (r result) forHost() *mcp.CallToolResult {
	fields := map[string]any{}
	maps.Copy(fields, r.fields)
	fields["message"] = r.message
	answer := &mcp.CallToolResult{Content: append([]mcp.Content{&mcp.TextContent{Text: lines(r.detail, r.message)}}, r.pictures...), IsError: r.isError}
	// A host that has the fields may show nothing else.
	if r.pictures == nil {
		answer.StructuredContent = fields
	}
	return answer
}

func (r result) asJoined() result {
	r.fields = maps.Clone(r.fields)
	r.fields["joined"] = true
	r.message = lines("This call joined an equal one that had not been answered, so it ran only once. Send it again if you want it to run twice.", r.message)
	return r
}

// refusal is the result of a call that got an error instead of a reply.
func refusal(err error) result {
	coded, ok := errors.AsType[*connect.Error](err)
	if !ok {
		coded = connect.NewError(connect.CodeInvalidArgument, err)
	}
	r := result{isError: true, fields: map[string]any{"code": strings.ToUpper(coded.Code().String())}}
	var next string
	switch coded.Code() {
	case connect.CodeInvalidArgument:
		next = "Nothing was run. Next: correct the call and send it again."
	case connect.CodeNotFound:
		next = "Next: for new work, call begin_transaction."
	case connect.CodeAborted:
		next = "Nothing was committed, and every step was undone. Next: call begin_transaction and do the work again, reading the data afresh."
		if errinfo.Of(err).Reason == errinfo.FileTaken {
			next = "The transaction is still open. Next: do that, and commit again."
		}
	case connect.CodeFailedPrecondition:
	case connect.CodePermissionDenied:
		next = "Nothing was run. Next: tell the user that the agenttx node refuses this caller."
	case connect.CodeUnauthenticated:
		next = "Next: tell the user that the agenttx node wants its token, in AGENTTX_TOKEN."
	default:
		r.inDoubt, next = true, "Next: send the same call again; it will not run twice. If this lasts, tell the user."
	}
	r.message = lines(sentence(coded.Message()), next)
	return r
}

func notRun(why string, args ...any) result {
	r := refusal(connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf("this call was not run: "+why, args...)))
	r.skipped = true
	return r
}

// sentence makes one of an error's text. A first word that may be a field's name keeps its case.
func sentence(text string) string {
	for _, start := range []string{"this ", "the ", "there ", "a ", "expected ", "nothing ", "step ", "commit ", "cannot "} {
		if strings.HasPrefix(text, start) {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return strings.TrimSuffix(text, ".") + "."
}

// lines joins the texts that are not empty.
func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), "\n")
}

func bullets(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return heading + "\n- " + strings.Join(items, "\n- ")
}

func count[N int | uint32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
