// A dependency jump, seen through the official MCP client. It needs a node
// that has no customer c-1 yet.
//
//   npm ci
//   node story.ts agenttx mcp                  # over stdio
//   node story.ts http://127.0.0.1:50051/mcp   # over HTTP
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

type Fields = Record<string, unknown>;

const [server, ...args]: string[] = process.argv.slice(2);
assert.ok(server, "give a URL, or a command and its arguments");
const client = new Client({ name: "story", version: "1.0.0" });
await client.connect(
  /^https?:/.test(server)
    ? new StreamableHTTPClientTransport(new URL(server))
    : new StdioClientTransport({ command: server, args }),
);

/** Calls a tool, prints what a model would read, and checks the fields that are expected. */
async function call(name: string, input: Fields, expected: Fields = {}): Promise<Fields> {
  const result = await client.callTool({ name, arguments: input });
  const text = result.content.map((part) => (part.type === "text" ? part.text : "")).join("\n");
  console.log(`> ${name}\n${text}\n`);
  assert.ok(!result.isError, text);
  const fields = (result.structuredContent ?? {}) as Fields;
  for (const [field, value] of Object.entries(expected)) {
    assert.deepEqual(fields[field], value, `${field} is ${JSON.stringify(fields[field])}`);
  }
  return fields;
}

async function begin(goal: string): Promise<Fields> {
  const { transaction_id } = await call("begin_transaction", { goal, agent_id: "story" }, { next_step_id: 1 });
  return { transaction_id };
}

async function step(
  transaction: Fields,
  step_id: number,
  tool: string,
  input: Fields,
  expected: Fields,
): Promise<void> {
  await call("run_step", { ...transaction, step_id, tool, arguments: input }, expected);
}

const success: Fields = { status: "SUCCESS" };
const hint =
  "Hint: Foreign key constraint failed for 'customer_id'. Ensure target customer exists before step execution.";

try {
  const { tools } = await client.listTools();
  console.log(`Tools: ${tools.map((tool) => tool.name).join(", ")}\n`);

  const billing = await begin("Bill a customer");
  await step(billing, 1, "kv.put", { key: "customer", value: "c-404" }, success);
  await step(
    billing,
    2,
    "record.insert",
    {
      table: "invoices",
      id: "inv-1",
      fields: { customer_id: "${steps.1.value}" },
      references: { customer_id: "customers" },
    },
    {
      status: "ROLLBACK_TRIGGERED",
      strategy: "DEPENDENCY_JUMP",
      rollback_to_step: 1,
      next_step_id: 1,
      error_category: "foreign_key_violation",
      clean_hint: hint,
      constraints: [hint],
    },
  );
  await step(billing, 1, "record.insert", { table: "customers", id: "c-1" }, success);
  await call("commit_transaction", billing, { committed: true, steps_committed: 1 });

  const check = await begin("See what was kept");
  await step(check, 1, "record.get", { table: "customers", id: "c-1" }, success);
  await step(check, 2, "kv.get", { key: "customer" }, { error_category: "missing_record", strategy: "NONE" });
  await call("rollback_transaction", check, { rolled_back: true });
} finally {
  await client.close();
}
