import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { BusyError, Client, ConflictError, ref, tool, type Transaction } from "../src/index.ts";
import { node } from "../src/testing.ts";
import { airline, barrier, client, status, variable } from "./helpers.ts";

const lossy = new Client({ address: variable("TEST_LOSSY_URL") });

test("a transaction outlives its turns, and an error in one", async () => {
  const id = randomUUID();
  const { events, book, mail, tools } = airline();
  await assert.rejects(async () => {
    await using tx = await client.open(id, tools);
    assert.equal(tx.resumed, false);
    await tx.call(book, { seat: "1A" });
    await tx.call(mail);
    throw new Error("the request failed");
  }, /the request failed/);
  assert.deepEqual([await status(id), ...events], ["ACTIVE", "book 1A"]);

  await using tx = await lossy.open(id, airline(events).tools);
  assert.equal(tx.resumed, true);
  await tx.call(book, { seat: ref(1, "seat") + "2" });
  await tx.commit();
  assert.deepEqual([await status(id), ...events], ["COMMITTED", "book 1A", "book 1A2", "mail"]);
  await assert.rejects(client.open(id, tools), { code: "already_exists", message: /committed/i });
});

test("a later turn undoes the steps of an earlier one, and then cannot commit", async () => {
  const id = randomUUID();
  const first = await client.open(id, airline().tools);
  void first.call("book", { seat: "1A" });
  await first.detach();
  await assert.rejects(first.answer({ tool: "book" }), /closed in this process/);

  const { events, tools } = airline();
  const second = await client.open(id, tools);
  await second.rollback();
  await assert.rejects(second.commit(), /closed in this process/);
  assert.deepEqual([await status(id), ...events], ["ROLLED_BACK", "cancel 1A"]);
});

test("a second worker waits, also for a turn with no functions", async () => {
  const id = randomUUID();
  const first = await client.open(id);
  await assert.rejects(client.open(id, [], { waitMs: 0 }), (e) => e instanceof BusyError && e.transactionId === id);
  await assert.rejects(client.open(id, [], { waitMs: NaN }), RangeError);
  const waiting = client.open(id, [], { waitMs: Infinity });
  await first.call("kv.put", { key: id, value: 1 });
  await first.detach();
  await using second = await waiting;
  assert.deepEqual(await second.call("kv.get", { key: id }), { key: id, value: 1 });
});

/** Reads a key at step 2, which another transaction then changes. */
async function readStale(tx: Transaction): Promise<void> {
  const put = (value: number) => client.transaction({}, (other) => other.call("kv.put", { key: tx.id, value }));
  await put(1);
  await tx.call("book", { seat: "1A" });
  await tx.call("kv.get", { key: tx.id });
  await tx.call("kv.put", { key: `${tx.id}-copy`, value: ref(2, "value") });
  await put(2);
}

test("a conflict keeps the work, and names the step to replace", async () => {
  const { events, tools } = airline();
  await using tx = await client.open(randomUUID(), tools);
  await readStale(tx);
  const conflict = await tx.commit().catch((e: unknown) => e);
  assert.ok(conflict instanceof ConflictError);
  assert.equal(conflict.staleStep, 2);
  assert.match(conflict.message, /step 2/);
  await tx.call("kv.get", { key: tx.id }, { replaces: conflict.staleStep });
  await tx.commit();
  assert.deepEqual(events, ["book 1A"]);
  const key = `${tx.id}-copy`;
  assert.deepEqual(await client.transaction({}, (other) => other.call("kv.get", { key })), { key, value: 2 });
});

test("a block keeps its work after a conflict only by policy", async () => {
  const id = randomUUID();
  const { events, tools } = airline();
  await assert.rejects(client.transaction({ id, tools, policy: { onConflict: "keep" } }, readStale), ConflictError);
  assert.deepEqual([await status(id), ...events.splice(0)], ["ACTIVE", "book 1A"]);
  await assert.rejects(client.transaction({ tools }, readStale), { code: "aborted" });
  assert.deepEqual(events, ["book 1A", "cancel 1A"]);
});

test("one step is undone, by a program or a model", async () => {
  const { events, book, tools } = airline();
  await using tx = await lossy.open(randomUUID(), tools);
  for (const seat of ["1A", "2B", "3C", ref(3, "seat") + "4"]) await tx.call(book, { seat });
  events.length = 0;
  await assert.rejects(tx.undoStep(0), RangeError);
  await assert.rejects(tx.undoStep(3), /depend on it: step 4/i);
  await tx.undoStep(1);
  const { ok, content } = await tx.answer({ tool: "undo_step", arguments: { step: 2 } });
  assert.ok(ok);
  assert.match(content, /^Step 2 .*is undone/);
  await tx.commit();
  assert.deepEqual(events, ["cancel 1A", "cancel 2B"]);
});

test("a function takes the locks that its arguments name", async () => {
  const definition = { locks: "order:${args.order}", do: () => 1, undo: () => 1 };
  const edit = tool({ ...definition, name: "edit" });
  const hurry = tool({ ...definition, name: "hurry", timeoutMs: 100 });
  const order = randomUUID();
  await using first = await client.open(randomUUID(), [edit]);
  await using second = await client.open(randomUUID(), [edit, hurry]);
  await first.call(edit, { order });
  await second.call(edit, { order: randomUUID() });
  await assert.rejects(second.call(hurry, { order }), { category: "conflict", hint: new RegExp(first.id) });
  await first.commit();
  await second.call(edit, { order });
});

test("look-ups overlap up to a write, and keep their order", async () => {
  const [before, after] = [barrier(12), barrier(2)];
  const { events, book } = airline();
  const find = tool({
    name: "find",
    readOnly: true,
    do: async ({ n }: { n: number }) => {
      await (n < 12 ? before() : after());
      events.push(n < 12 ? "early" : "late");
      return n;
    },
  });
  const calls = Array.from({ length: 15 }, (_, n) =>
    n === 12 ? { tool: "book", arguments: { seat: "1A" } } : { tool: "find", arguments: { n } },
  );
  const answers = await client.transaction({ tools: [find, book] }, (tx) => tx.answerAll([...calls, { tool: "" }]));
  assert.deepEqual(
    answers.map(({ step, output }) => [step, output]),
    [...calls.map((_, n) => [n + 1, n === 12 ? { seat: "1A", number: 13 } : n]), [0, undefined]],
  );
  assert.deepEqual(events, [...Array<string>(12).fill("early"), "book 1A", "late", "late"]);
});

test("look-ups that overlap run once, though replies are lost", async () => {
  const together = barrier(3);
  let runs = 0;
  const find = tool({ name: "find", readOnly: true, do: () => together().then(() => runs++) });
  await lossy.transaction({ tools: [find] }, (tx) => Promise.all([1, 2, 3].map(() => tx.call(find))));
  assert.equal(runs, 3);
});

test("large arguments behind a call do not make its request too large", async () => {
  const size = tool({ name: "size", readOnly: true, do: ({ text }: { text: string }) => text.length });
  const args = Array.from({ length: 10 }, () => ({ text: "x".repeat(1_000_000) }));
  const sizes = await client.transaction({ tools: [size] }, (tx) => Promise.all(args.map((a) => tx.call(size, a))));
  assert.deepEqual(sizes, Array(10).fill(1_000_000));
});

test("a call after a detach without the node says that it is closed", async () => {
  const { book, tools } = airline();
  await using running = await node();
  const tx = await running.client.open(randomUUID(), tools);
  await running[Symbol.asyncDispose]();
  await tx.detach();
  await assert.rejects(tx.call(book, { seat: "1A" }), /closed in this process/);
});
