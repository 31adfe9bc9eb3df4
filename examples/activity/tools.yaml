tools:
  - name: card.charge
    description: Charge the customer's card.
    input_schema: {type: object, required: [cents]}
    do: {activity: {task_queue: billing, name: Charge, input: {cents: "${args.cents}", key: "${key}"}}}
    undo: {activity: {task_queue: billing, name: Refund, input: {key: "${key}"}}}
