version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/agenttx-go/agenttx
  - local: [go, run, connectrpc.com/connect/cmd/protoc-gen-connect-go]
    out: .
    opt: [module=github.com/agenttx-go/agenttx, simple]
