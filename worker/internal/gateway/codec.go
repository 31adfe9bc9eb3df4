package gateway

import (
	"fmt"

	"connectrpc.com/connect"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// maxItems is more than any request may list. They are counted before a
// request is decoded, because two bytes of it can become a hundred of memory.
const maxItems = 2 * (maxTools + txn.MaxMetadata)

var errTooManyItems = fmt.Errorf("the request lists too much: the limits are %d steps, %d tools and %d metadata entries",
	txn.MaxBatchSteps, maxTools, txn.MaxMetadata)

func codecs() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(protoCodec{}),
		connect.WithCodec(jsonCodec("json")),
		connect.WithCodec(jsonCodec("json; charset=utf-8")),
	)
}

type protoCodec struct{}

func (protoCodec) Name() string { return "proto" }

func (protoCodec) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) }

func (protoCodec) Unmarshal(data []byte, message any) error {
	for rest, items := data, 0; len(rest) > 0; items++ {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			break
		} else if items > maxItems {
			return errTooManyItems
		}
		rest = rest[size:]
	}
	return proto.Unmarshal(data, message.(proto.Message))
}

// jsonCodec refuses unknown fields, which Connect's own codec drops: a
// misspelt to_step would turn a partial rollback into a full one.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(message any) ([]byte, error) {
	return protojson.Marshal(message.(proto.Message))
}

func (jsonCodec) Unmarshal(data []byte, message any) error {
	items := 0
	count := func(_, _ gjson.Result) bool { items++; return items <= maxItems }
	gjson.ParseBytes(data).ForEach(func(_, field gjson.Result) bool {
		field.ForEach(count)
		return items <= maxItems
	})
	if items > maxItems {
		return errTooManyItems
	}
	return protojson.Unmarshal(data, message.(proto.Message))
}
