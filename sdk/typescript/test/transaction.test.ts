import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ref, tool } from "../src/index.ts";
import { client, status } from "./helpers.ts";

function seats() {
  const taken = new Set<string>();
  const book = tool({
    name: "book",
    do: ({ seat }: { seat: string }) => {
      if (taken.has(seat)) throw new Error(`seat ${seat} already exists`);
      taken.add(seat);
    },
    undo: (_, { seat }) => taken.delete(seat),
  });
  return { taken, book, tools: [book] };
}

const parallel = ["a", "b", "b", "c"].map((seat, i) => ({ id: `call-${i}`, tool: "book", arguments: { seat } }));

test("parallel calls behind a rewind are not run", async () => {
  const { taken, tools } = seats();
  await client.transaction({ tools, policy: { onFailure: "rewind" } }, async (tx) => {
    const answers = await Promise.all(parallel.map((call) => tx.answer(call)));
    assert.deepEqual(
      answers.map(({ ok }) => ok),
      [true, true, false, false],
    );
    assert.match(answers[2]?.content ?? "", /Hint: /);
    assert.match(answers[3]?.content ?? "", /not run/);
    assert.deepEqual([...taken], ["a", "b"].slice(0, (answers[2]?.nextStep ?? 0) - 1));
    await tx.rollback();
  });
});

test("parallel calls behind a failure that undid nothing are run", async () => {
  const { taken, tools } = seats();
  await client.transaction({ tools }, (tx) => Promise.all(parallel.map((call) => tx.answer(call))));
  assert.deepEqual([...taken], ["a", "b", "c"]);
});

test("a model's mistakes are answers", async () => {
  await client.transaction({}, async (tx) => {
    assert.equal((await tx.answer({ id: "1", tool: "kv.put", arguments: '{"key": ' })).category, "malformed_json");
    assert.equal((await tx.answer({ id: "2", tool: "kv.pot" })).category, "unknown_tool");
    assert.match((await tx.answer({ id: "3", tool: "" })).content, /not run/);
  });
});

test("replay", async () => {
  await client.transaction({}, async (tx) => {
    await tx.call("kv.put", { key: tx.id, value: 1 });
    await tx.call("kv.put", { key: `${tx.id}-pick`, value: "wrong" });
    const get = { id: "get", tool: "kv.get", arguments: { key: ref(2, "value") } };
    const failed = await tx.answer(get, { onFailure: "rewind" });
    assert.equal(failed.nextStep, 2);
    assert.doesNotMatch(failed.content, /Set replay/);
    assert.match(failed.replayOffer, /^Set replay to have step 3 run again/);

    const pick = (id: string, value: string) =>
      tx.answer({ id, tool: "kv.put", arguments: { key: `${tx.id}-pick`, value } }, { replay: true });
    assert.match((await pick("again", "still wrong")).content, /^Step 2 succeeded: .*still wrong"\}\nStep 3 /);

    const repaired = await pick("repair", tx.id);
    assert.deepEqual(repaired.output, { key: `${tx.id}-pick`, value: tx.id });
    assert.deepEqual(repaired.replayed, [{ step: 3, output: { key: tx.id, value: 1 } }]);
    assert.match(repaired.content, /\nStep 3 .* was replayed: \{"key":".*","value":1\}/);
  });
});

test("a call that fails after the block has ended keeps it from committing", async () => {
  const id = randomUUID();
  await assert.rejects(
    client.transaction({ id }, (tx) => void tx.answer({ id, tool: "kv.get", arguments: { key: id } })),
    /await each call/,
  );
  assert.equal(await status(id), "ROLLED_BACK");
});

test("an aborted block lets its function finish, and undoes it", async () => {
  const events: string[] = [];
  const interrupt = new AbortController();
  const book = tool({
    name: "book",
    do: async (_, { signal }) => {
      interrupt.abort();
      events.push(await sleep(50, "done", { signal }));
    },
    undo: () => events.push("undone"),
  });
  await assert.rejects(
    client.transaction({ tools: [book], signal: interrupt.signal }, (tx) => tx.call(book)),
    { name: "AbortError" },
  );
  assert.deepEqual(events, ["done", "undone"]);
});

test("a rollback from outside runs the undos", async () => {
  const { taken, book, tools } = seats();
  const block = client.transaction({ tools }, async (tx) => {
    await tx.call(book, { seat: "a" });
    assert.ok((await client.request("RollbackTransaction", { transactionId: tx.id })).rolledBack);
  });
  await assert.rejects(block, { code: "not_found" });
  assert.equal(taken.size, 0);
});

test("a failed undo is not hidden by the first error", async () => {
  const book = tool({ name: "book", do: () => 1, undo: () => Promise.reject(new Error("closed")) });
  const cause = new Error("no");
  const block = client.transaction({ tools: [book] }, (tx) => tx.call(book).then(() => Promise.reject(cause)));
  await assert.rejects(block, { name: "ResidueError", message: /is not undone/, cause });
});

test("a deferred function runs after the commit", async () => {
  const events: unknown[] = [];
  const mail = tool({ name: "mail", deferred: true, do: () => events.push("sent") });
  await client.transaction({ tools: [mail] }, async (tx) => events.push(await tx.call(mail)));
  assert.deepEqual(events, [{ staged: true }, "sent"]);
});

test("a function that uses its own transaction fails and does not hang", async () => {
  let inner: () => unknown;
  const nested = tool({ name: "nested", readOnly: true, do: () => inner() });
  await client.transaction({ tools: [nested] }, async (tx) => {
    inner = () => tx.call("kv.list");
    await assert.rejects(tx.call(nested), /waiting for it/);
  });
});
