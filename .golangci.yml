version: "2"
run:
  build-tags: [external, compose]
linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nilerr
    - revive
    - unconvert
    - usestdlibvars
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: indent-error-flow
        - name: error-return
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
    depguard:
      # Imports run one way: commands, worker, workflows, activities, and then internal.
      rules:
        temporal-server:
          files: ["!**/worker/embedded/**"]
          deny:
            - {pkg: go.temporal.io/server, desc: only worker/embedded runs the server}
        badger:
          files: ["!**/activities/store/**", "!$test"]
          deny:
            - {pkg: github.com/dgraph-io/badger, desc: only the store opens Badger}
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/agenttx-go/agenttx/activities, desc: internal imports nothing above it}
            - {pkg: github.com/agenttx-go/agenttx/workflows, desc: internal imports nothing above it}
            - {pkg: github.com/agenttx-go/agenttx/worker, desc: internal imports nothing above it}
            - {pkg: github.com/agenttx-go/agenttx/config, desc: internal imports nothing above it}
        mcp:
          files: ["**/worker/mcpserver/**", "!$test"]
          deny:
            - {pkg: go.temporal.io, desc: MCP stands on the API alone}
            - {pkg: github.com/agenttx-go/agenttx/activities, desc: MCP stands on the API alone}
            - {pkg: github.com/agenttx-go/agenttx/workflows, desc: MCP stands on the API alone}
            - {pkg: github.com/agenttx-go/agenttx/worker/internal, desc: MCP stands on the API alone}
        client:
          files: ["**/client/*.go", "!$test"]
          deny:
            - {pkg: go.temporal.io, desc: the client must stay quick to compile}
            - {pkg: github.com/agenttx-go/agenttx/activities, desc: the client must stay quick to compile}
            - {pkg: github.com/agenttx-go/agenttx/workflows, desc: the client must stay quick to compile}
            - {pkg: github.com/agenttx-go/agenttx/worker, desc: the client must stay quick to compile}
        planner:
          files: ["**/workflows/planner/**", "!$test"]
          list-mode: strict
          allow: [fmt, maps, math, slices, github.com/agenttx-go/agenttx/activities/hints, github.com/agenttx-go/agenttx/internal/txn]
        session:
          files: ["**/activities/session/**", "**/internal/txn/**", "!$test"]
          deny:
            - {pkg: go.temporal.io, desc: a session knows its workflow only by an interface}
        workflows:
          files: ["**/workflows/**", "**/config/**", "!$test"]
          deny:
            - {pkg: github.com/agenttx-go/agenttx/worker, desc: imports run one way}
        activities:
          files: ["**/activities/**", "!$test"]
          deny:
            - {pkg: github.com/agenttx-go/agenttx/workflows, desc: imports run one way}
            - {pkg: github.com/agenttx-go/agenttx/worker, desc: imports run one way}
            - {pkg: github.com/agenttx-go/agenttx/config, desc: imports run one way}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
