package activitytool

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// returned is the result of an activity that has done its work.
func (a Activity) returned(payload *commonpb.Payload) tools.Result {
	body, encoding := payload.GetData(), string(payload.GetMetadata()[converter.MetadataEncoding])
	switch {
	case len(payload.GetExternalPayloads()) > 0:
		return unreadable("is kept in external storage")
	case payload == nil, encoding == converter.MetadataEncodingNil:
		body = nil
	case encoding == converter.MetadataEncodingBinary:
		body = jsonval.Object("base64", jsonval.Quote(base64.StdEncoding.EncodeToString(body)))
	case encoding != converter.MetadataEncodingJSON && encoding != converter.MetadataEncodingProtoJSON:
		return unreadable(fmt.Sprintf("has the encoding '%.40s'", cmp.Or(encoding, "none")))
	case !utf8.Valid(body) || !jsonval.Valid(body):
		return unreadable("is not valid JSON")
	}
	return a.Outcomes.Judge(remote.Answer{Body: body}, tools.Result{Outcome: tools.OK})
}

// unreadable is an OK without an output, as for one that is too large: a step
// fails as having happened, while an undo or a delivery is done.
func unreadable(why string) tools.Result {
	hint := hints.New(hints.Unknown, "", "", "The activity ran, but its result "+why+" and cannot be read. Its worker must return plain JSON.")
	return tools.Result{Outcome: tools.OK, TooLarge: true, Error: hint.Text, Hint: &hint}
}
