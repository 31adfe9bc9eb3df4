tools:
  - name: flight.book
    description: Book a seat.
    input_schema: {type: object, required: [flight], properties: {Seat.No: {maximum: 9007199254740993}}}
    idempotent: true
    timeout: 10s
    tries: 5
    do:   {http: {method: POST, url: "https://air.example.com/bookings", headers: {Authorization: "Bearer ${env.AIR_TOKEN}"}}}
    undo: {http: {method: DELETE, url: "https://air.example.com/bookings/${result.id}"}}
  - name: crm.rename
    on_failure: report
    before: {http: &person {method: GET, url: "https://crm.example.com/people/${args.id}"}}
    do:     {http: {<<: *person, method: PATCH}}
    undo:   {http: {<<: *person, method: PATCH, body: {displayName: "${before.displayName}"}}}
  - name: card.charge
    do:   {activity: {task_queue: billing, name: Charge, input: {amount: "${args.amount}", key: "${key}"}}}
    undo: {activity: {task_queue: billing, name: Refund, input: {key: "${key}"}}}
  - name: memory.read
    read_only: true
    do: {mcp: {server: memory, tool: read_graph}}
mcpServers:
  memory: {command: ./memory-server, env: {MEMORY_FILE_PATH: memory.jsonl}}
channels:
  chat:
    tries: 2
    http: {method: POST, url: "https://chat.example.com/api/post"}
    outcomes: [{status: 200, match: {ok: false}, is: refused}]
  email: {smtp: {address: "mail.example.com:587", from: agent@example.com, username: agent, password: "${env.AIR_TOKEN}"}}
hints:
  - {pattern: 'seat (?P<value>\w+) is taken', category: conflict, hint: 'Seat ${value} is taken. Choose another.'}
