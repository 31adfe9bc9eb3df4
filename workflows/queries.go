package workflows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// These keep a query's answer under the 2 MiB that Temporal allows a payload.
const queryPageSize, maxQueryText = 50, 4 << 10

// Reader is the part of the API that queries pass on.
type Reader interface {
	InspectTransaction(context.Context, *agenttxv1.InspectTransactionRequest) (*agenttxv1.InspectTransactionResponse, error)
	DiffTransaction(context.Context, *agenttxv1.DiffTransactionRequest) (*agenttxv1.DiffTransactionResponse, error)
}

// answerQueries sets up the queries. They read the store, so no history need carry what they tell.
//
//workflowcheck:ignore a query's answer is no part of the history
func (w Workflows) answerQueries(ctx workflow.Context) error {
	const paging = ` For the next page, send {"page_token": "…"}.`
	id := id(ctx)
	answer := func(name, description string, handler any) error {
		return workflow.SetQueryHandlerWithOptions(ctx, name, handler, workflow.QueryHandlerOptions{Description: description})
	}
	return errors.Join(
		answer(QueryState, "The status, the next step, and what is left to undo or deliver.", func() (*txn.View, error) { return w.State(id) }),
		answer("inspect", "Every step, with its arguments, its output and whether it stands."+paging, paged(func(ctx context.Context, token string) (proto.Message, error) {
			return w.Reader.InspectTransaction(ctx, &agenttxv1.InspectTransactionRequest{TransactionId: id, PageSize: queryPageSize, PageToken: token})
		})),
		answer("diff", "What the transaction changes, before and after."+paging, paged(func(ctx context.Context, token string) (proto.Message, error) {
			return w.Reader.DiffTransaction(ctx, &agenttxv1.DiffTransactionRequest{TransactionId: id, PageSize: queryPageSize, PageToken: token})
		})),
	)
}

// paged makes a query's handler from a read of the API.
func paged(read func(ctx context.Context, token string) (proto.Message, error)) func(converter.RawValue) (json.RawMessage, error) {
	return func(input converter.RawValue) (json.RawMessage, error) {
		var request struct {
			PageToken string `json:"page_token"`
		}
		if err := txn.Decode(input.Payload().GetData(), &request); err != nil {
			return nil, err
		}
		// The API would wait for the workflow of a transaction that the store lacks, and that is this one.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		page, err := read(ctx, request.PageToken)
		if err != nil {
			return nil, err
		}
		if err := protorange.Range(page.ProtoReflect(), cutLongText); err != nil {
			return nil, err
		}
		return protojson.MarshalOptions{UseProtoNames: true}.Marshal(page)
	}
}

func cutLongText(path protopath.Values) error {
	last := path.Index(-1)
	if text, _ := last.Value.Interface().(string); len(text) > maxQueryText && last.Step.Kind() == protopath.FieldAccessStep {
		kept := strings.ToValidUTF8(text[:maxQueryText], "")
		cut := fmt.Sprintf("%s… (%d more bytes)", kept, len(text)-len(kept))
		path.Index(-2).Value.Message().Set(last.Step.FieldDescriptor(), protoreflect.ValueOfString(cut))
	}
	return nil
}
