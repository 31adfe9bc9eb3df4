# The tests fill in the two addresses and the task queue. Each path is /service/action/rest.
tools:
  - name: look
    read_only: true
    do: {http: {url: "SERVICES/${args.at}/do/${args.id}"}}
  - name: book
    description: Its undo needs the result.
    input_schema: {type: object, required: [at, id]}
    do: &do {http: {url: "SERVICES/${args.at}/do/${args.id}"}}
    undo: &byResult {http: {method: DELETE, url: "SERVICES/${args.at}/undo/${result.id}"}}
  - name: book.locked
    locks: "order:${args.at}/${args.id}"
    timeout: 2s
    do: *do
    undo: *byResult
  - name: book.quick
    timeout: 2s
    do: *do
    undo: *byResult
  - name: book.idempotent
    idempotent: true
    do: *do
    undo: *byResult
  - name: book.chat
    do:
      http: {url: "SERVICES/${args.at}/do/${args.id}"}
      outcomes:
        - {status: 200, match: {ok: false, error: ratelimited}, is: retry}
        - {status: 200, match: {ok: false}, is: refused}
        - {status: 409, contains: already posted, is: ok}
    undo: *byResult
  - name: book.nowhere
    do: {http: {url: "NOWHERE/do?token=${env.E2E_TOKEN}"}}
    undo: *byResult
  - name: book.secret
    do: {http: {url: "SERVICES/${args.at}/do/${args.id}?token=${env.E2E_TOKEN}", headers: &bearer {Authorization: "Bearer ${env.E2E_TOKEN}"}}}
    undo: {http: {method: DELETE, url: "SERVICES/${args.at}/undo/${args.id}", headers: *bearer}}
  - name: set
    description: Its undo needs only the arguments.
    do: *do
    undo: &byArguments {http: {method: DELETE, url: "SERVICES/${args.at}/undo/${args.id}"}}
  - name: set.quick
    timeout: 2s
    do: *do
    undo: *byArguments
  - name: hold
    description: Its undo names the call by its key.
    do: {http: {method: PUT, url: "SERVICES/${args.at}/do/${key}"}}
    undo: {http: {method: DELETE, url: "SERVICES/${args.at}/undo/${key}"}}
  - name: hold.idempotent
    idempotent: true
    tries: 1
    do: *do
    undo: {http: {method: POST, url: "SERVICES/${args.at}/undo/${key}"}}
  - name: set.idempotent
    idempotent: true
    tries: 1
    do: *do
    undo: {http: {method: POST, url: "SERVICES/${args.at}/undo/${args.id}"}}
  - name: put
    description: Its undo writes the whole thing back.
    before: {http: {url: "SERVICES/${args.at}/before/${args.id}"}}
    do: *do
    undo: {http: {method: PUT, url: "SERVICES/${args.at}/undo/${args.id}", body: "${before}"}}
  - name: rename
    before: {http: {url: "SERVICES/${args.at}/before/${args.id}"}}
    do: *do
    undo: {http: {method: PATCH, url: "SERVICES/${args.at}/undo/${args.id}", body: {name: "${before.name}"}}}
  - name: shred
    irreversible: true
    do: *do
  - name: notify
    deferred: true
    do: *do
  - name: peek
    read_only: true
    on_failure: report
    do: *do
  - name: charge
    do: {activity: {task_queue: BILLING, name: Charge, input: {key: "${key}", note: "${args.note}"}}}
    undo: {activity: {task_queue: BILLING, name: Refund, input: {key: "${key}", receipt: "${result.receipt}"}}}
  - name: charge.unstaffed
    irreversible: true
    timeout: 2s
    tries: 2
    do: {activity: {task_queue: BILLING-unstaffed, name: Charge}}
channels:
  hook: *do
  hook.idempotent:
    idempotent: true
    http: {url: "SERVICES/${args.at}/do/${args.id}"}
  hook.secret:
    http: {url: "SERVICES/${args.at}/deliver/${args.id}", headers: *bearer}
