# Adds a customer and an invoice, writes a receipt and stages a mail: all of it, or none.
# A second run finds the customer there already, and changes nothing.
#
#   agenttx run examples/plans/invoice.yaml
agent_id: billing
steps:
  - tool_name: record.insert
    arguments: {table: customers, id: c-1, fields: {email: customer@example.com}}

  - tool_name: record.insert
    raw_context: Bill the new customer.
    arguments:
      table: invoices
      id: 9007199254740993
      fields: {customer_id: "${steps.1.id}", due: 2030-01-31, cents: 4200}
      references: {customer_id: customers}

  - tool_name: fs.write
    arguments:
      path: receipts/${steps.2.id}.txt
      contents: |
        Invoice ${steps.2.id} is due on ${steps.2.due}.

  - tool_name: effect.stage
    arguments:
      channel: email
      payload: {to: "${steps.1.email}", subject: "Invoice ${steps.2.id}"}
commit: true
