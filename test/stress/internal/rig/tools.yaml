# SERVICE stands for the service's URL.
tools:
  - name: hold # idempotent, undone by key
    idempotent: true
    do: {http: {url: "SERVICE/do/hold", body: {tag: "${args.tag}", key: "${key}"}}}
    undo: {http: {method: DELETE, url: "SERVICE/hold/${key}"}}
  - name: refund # acts on every request, once it is approved
    approval: true
    do: {http: {url: "SERVICE/do/refund", body: {tag: "${args.tag}", key: "${key}"}}}
    undo: {http: {method: DELETE, url: "SERVICE/refund/${key}"}}
  - name: book # idempotent, undone by result
    idempotent: true
    do: {http: {url: "SERVICE/do/book", body: {tag: "${args.tag}", key: "${key}"}}}
    undo: {http: {method: DELETE, url: "SERVICE/book/${result.id}"}}
  - name: charge # acts on every request, undone by key
    do: {http: {url: "SERVICE/do/charge", body: {tag: "${args.tag}", key: "${key}"}}}
    undo: {http: {method: DELETE, url: "SERVICE/charge/${key}"}}
  - name: order # acts on every request, undone by result
    do: {http: {url: "SERVICE/do/order", body: {tag: "${args.tag}", key: "${key}", padding: "${args.padding}"}}}
    undo: {http: {method: DELETE, url: "SERVICE/order/${result.id}"}}
  - name: label # overwrites a field that others may change too
    before: {http: {url: "SERVICE/fields/${args.field}"}}
    do: {http: {method: PUT, url: "SERVICE/do/${args.field}", body: {tag: "${args.tag}"}}}
    undo: {http: {method: PUT, url: "SERVICE/undo/${args.field}", body: {tag: "${before.tag}"}}}
  - name: print
    irreversible: true
    do: {http: {url: "SERVICE/do/print", body: {tag: "${args.tag}", key: "${key}"}}}
  - name: check
    read_only: true
    do: {http: {method: POST, url: "SERVICE/check"}}
channels:
  webhook:
    idempotent: true
    http: {url: "SERVICE/deliver/webhook", body: {tag: "${args.tag}", key: "${key}"}}
  pager:
    http: {url: "SERVICE/deliver/pager", body: {tag: "${args.tag}", key: "${key}"}}
