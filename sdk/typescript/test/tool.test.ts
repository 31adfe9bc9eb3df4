import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { Refused, ResidueError, Retry, StepError, tool, UndeliveredError, Unknown } from "../src/index.ts";
import { client } from "./helpers.ts";

test("input gives the schema, the types and the checks", async () => {
  const undone: unknown[] = [];
  const book = tool({
    name: "book",
    input: z.object({
      seat: z.string().refine((seat) => seat !== "13A", "there is no row 13"),
      bags: z.int().default(1),
    }),
    do: ({ seat }) => ({ seat, at: new Date(0), number: 2n ** 70n }),
    undo: (result, { bags }) => undone.push(result.at.toUpperCase(), result.number, bags),
  });
  await client.transaction({ tools: [book] }, async (tx) => {
    assert.deepEqual((await tx.tools()).find(({ name }) => name === "book")?.schema.required, ["seat"]);
    assert.equal((await tx.answer({ id: "1", tool: "book" })).category, "missing_argument");
    assert.match((await tx.answer({ id: "2", tool: "book", arguments: { seat: "13A" } })).content, /'seat'/);
    assert.equal((await tx.call(book, { seat: 'é\n"😀' })).seat, 'é\n"😀');
    await tx.rollback();
  });
  assert.deepEqual(undone, ["1970-01-01T00:00:00.000Z", 2n ** 70n, 1]);
});

test("mistakes are refused when declared", () => {
  const base = { name: "a", do: String };
  assert.throws(() => tool(base), /exactly one of/);
  assert.throws(() => tool({ ...base, readOnly: true, undo: String }), /exactly one of/);
  assert.throws(() => tool({ ...base, readOnly: true, undoByKey: true }), /no undo/);
  assert.throws(() => tool({ ...base, readOnly: true, timeoutMs: -1 }), /above 0/);
});

const refusedConnection = Object.assign(new Error("connect ECONNREFUSED 127.0.0.1:1"), { code: "ECONNREFUSED" });
for (const [error, tries, undone, category] of [
  [new TypeError("Cannot read properties of undefined (reading 'id')"), 1, false, "null_reference"],
  [new TypeError("fetch failed", { cause: refusedConnection }), 1, false, "connection_failure"],
  [new Refused("the request timed out \ud800"), 1, false, "timeout"],
  [new Retry("HTTP 429 Too Many Requests"), 2, false, "rate_limited"],
  [new Unknown("no such customer"), 1, true, "missing_record"],
  [
    Object.assign(new Error("HTTP 503 Service Unavailable"), { request: { pin: "hunter2" } }),
    1,
    true,
    "http_server_error",
  ],
] as const) {
  test(`the outcome of ${error.name}: ${category}`, async () => {
    const keys: string[] = [];
    const undos: unknown[] = [];
    const charge = tool({
      name: "charge",
      undoByKey: true,
      tries: 2,
      do: (_, { key }) => {
        keys.push(key);
        throw error;
      },
      undo: (result, _, { key }) => undos.push(result, key),
    });
    const failed = await client.transaction({ tools: [charge] }, (tx) => tx.call(charge)).catch((e: unknown) => e);
    assert.ok(failed instanceof StepError);
    assert.equal(failed.category, category);
    assert.match(failed.message, new RegExp(`^step "charge" failed: ${error.name}: .*$`));
    assert.match(failed.text, /tool\.test/);
    assert.doesNotMatch(failed.text, /hunter2/);
    assert.deepEqual(keys, Array(tries).fill(keys[0]));
    assert.deepEqual(undos, undone ? [undefined, keys[0]] : []);
  });
}

class Lease {
  readonly #id = 7;
  get id(): number {
    return this.#id;
  }
}

test("effects that have not left throw after the commit, with the result", async () => {
  const refund = tool({ name: "refund", deferred: true, do: () => Promise.reject(new Refused("card closed")) });
  const error = await client
    .transaction({ tools: [refund] }, (tx) => tx.call(refund).then(() => "booked"))
    .catch((e: unknown) => e);
  assert.ok(error instanceof UndeliveredError);
  assert.equal(error.result, "booked");
  assert.match(error.effects.join(), /^step 1 \(refund\) is parked: .*card closed/);
});

test("a result that cannot be stored is residue", async () => {
  for (const result of [new Map(), new Uint8Array(1), new Date(NaN), new Lease(), "x".repeat(8 << 20)]) {
    const make = tool({ name: "make", do: () => result, undo: String });
    await assert.rejects(
      client.transaction({ tools: [make] }, (tx) => tx.call(make)),
      ResidueError,
    );
  }
});
