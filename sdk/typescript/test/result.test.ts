import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { z } from "zod";
import { Refused, RolledBack, tool, withUndoData } from "../src/index.ts";
import { client } from "./helpers.ts";

function prices() {
  const seen: unknown[] = [];
  const raise = tool({
    name: "raise",
    input: z.object({ percent: z.number().default(5) }),
    do: (_, { key }) => {
      seen.push(key);
      return withUndoData({ changed: 2 }, { before: ["old-price"], at: new Date(0) });
    },
    undo: ({ before, at }, { percent }, { key }) => seen.push(key, ...before, at.slice(0, 4), percent),
  });
  return { seen, raise };
}

test("only the undo gets a function's undo data", async () => {
  const { seen, raise } = prices();
  await client.transaction({ tools: [raise] }, async (tx) => {
    assert.deepEqual((await tx.call(raise)) satisfies { changed: number }, { changed: 2 });
    const story = JSON.stringify(await client.request("InspectTransaction", { transactionId: tx.id }));
    assert.match(story, /changed/);
    assert.doesNotMatch(story, /old-price/);
    await tx.rollback();
  });
  assert.deepEqual(seen, [seen[0], seen[0], "old-price", "1970", 5]);
});

test("a saga's step keeps undo data for a later run", async () => {
  const id = randomUUID();
  const seen: unknown[] = [];
  const run = (error: Error) =>
    client.run(id, async (tx) => {
      seen.push(await tx.step("a", { do: () => withUndoData(1, { row: 7 }), undo: ({ row }) => seen.push(row) }));
      throw error;
    });
  await assert.rejects(run(new DOMException("stop", "AbortError")), { name: "Suspended" });
  await assert.rejects(run(new Error("no")), RolledBack);
  assert.deepEqual(seen, [1, 1, 7]);
});

test("undo data that would not come back whole is residue", async () => {
  // @ts-expect-error -- an array is no object to the node
  for (const result of [withUndoData(1, [1]), withUndoData(1, { bytes: new Uint8Array(1) })]) {
    const make = tool({ name: "make", do: () => result, undo: String });
    await assert.rejects(
      client.transaction({ tools: [make] }, (tx) => tx.call(make)),
      { name: "ResidueError" },
    );
  }
});

test("a tool is called with no node", async () => {
  const { seen, raise } = prices();
  const result = await raise.do({}, { key: "k" });
  assert.deepEqual(result.output, { changed: 2 });
  await raise.undo(result, {}, { key: "k" });
  assert.deepEqual(seen.splice(0), ["k", "k", "old-price", "1970", 5]);
  await Promise.all([raise.do({}), raise.do({})]);
  assert.equal(new Set(seen).size, 2);
  // @ts-expect-error -- the arguments are checked
  await assert.rejects(raise.do({ percent: "5" }), Refused);
});
