import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { z } from "zod";
import { type CallOptions, ref, tool, type Transaction } from "../src/index.ts";
import { client } from "./helpers.ts";

const lookalike = "${steps.1.value}";

async function put(tx: Transaction, value: unknown, options?: CallOptions): Promise<unknown> {
  return ((await tx.call("kv.put", { key: tx.id, value }, options)) as { value: unknown }).value;
}

test("text stays text", async () => {
  await client.transaction({}, async (tx) => {
    await put(tx, 12);
    assert.equal(await put(tx, lookalike), lookalike);
    const args = { key: tx.id, value: lookalike };
    assert.deepEqual((await tx.answer({ tool: "kv.put", arguments: JSON.stringify(args) })).output, args);
    assert.equal(await put(tx, lookalike, { literal: false }), 12);
    assert.equal(await put(tx, `${lookalike} $${ref(1, "value")}`, { literal: false }), "12 $12");
  });
});

test("references mix with any text", async () => {
  const price = ref(1, "value", "prices", 0);
  const pieces = ["$", "{steps.1.key}", "{steps.1", "{steps.x}", '\\":é', price];
  const texts = pieces.flatMap((a) => pieces.flatMap((b) => pieces.map((c) => a + b + c)));
  await client.transaction({}, async (tx) => {
    await put(tx, { prices: [12] });
    assert.deepEqual(await put(tx, { [lookalike]: price, texts }), {
      [lookalike]: 12,
      texts: texts.map((text) => text.replaceAll(price, "12")),
    });
    const escapes = `{"key": "${tx.id}", "value": "\\u0024{steps.1.key} ${price}"}`;
    assert.deepEqual(await tx.call("kv.put", escapes), { key: tx.id, value: "${steps.1.key} 12" });
    assert.equal((await tx.answer({ tool: "kv.put", arguments: `{"key": "\\x${price}` })).category, "malformed_json");
  });
});

test("a reference stands for any argument of a typed tool", async () => {
  const input = z.object({ first: z.number(), more: z.array(z.number()) });
  const sum = tool({
    name: "sum",
    input,
    readOnly: true,
    do: ({ first, more }) => more.reduce((a, b) => a + b, first),
  });
  await client.transaction({ tools: [sum] }, async (tx) => {
    await put(tx, [12]);
    assert.equal(await tx.call(sum, { first: ref(1, "value", 0), more: ref(1, "value") }), 24);
    assert.equal(await tx.call(sum, { first: 1, more: [2, ref(2)] }), 27);
    // @ts-expect-error -- other text is still no number
    await assert.rejects(tx.call(sum, { first: lookalike, more: [] }), { name: "StepError" });
  });
});

test("a saga's calls", async () => {
  const key = randomUUID();
  const outputs = await client.run(key, async (tx) => [
    await tx.call("a", "kv.put", { key, value: 12 }),
    await tx.call("b", "kv.put", { key, value: lookalike }),
    await tx.call("c", "kv.put", { key, value: ref(1, "value") }),
    await tx.call("d", "kv.put", { key, value: lookalike }, { literal: false }),
  ]);
  assert.deepEqual(
    outputs,
    [12, lookalike, 12, 12].map((value) => ({ key, value })),
  );
});

test("mistakes are explained", async () => {
  for (const part of ["a.b", "{", "}"]) assert.throws(() => ref(1, part), /a dot or a brace/);
  assert.throws(() => ref(0), /from 1/);
  await assert.rejects(
    client.transaction({}, (tx) => put(tx, { [ref(1)]: 1 })),
    /field's name/,
  );
});
