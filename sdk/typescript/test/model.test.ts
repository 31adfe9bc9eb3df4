import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { type Answer, Client, ref, tool, type ToolCall, type Transaction } from "../src/index.ts";
import { client, status, variable } from "./helpers.ts";

function shop() {
  const done: string[] = [];
  const write = (name: string, act: (args: Record<"customer_id" | "item", string>) => string) =>
    tool({
      name,
      do: (args: Parameters<typeof act>[0]) => done[done.push(act(args)) - 1] ?? "",
      undo: (result) => done.splice(done.indexOf(result), 1),
    });
  const bill = write("bill", ({ customer_id }) => {
    if (customer_id !== "cus_17") throw new Error(`customer_id '${customer_id}' not found`);
    return "bill";
  });
  return { done, tools: [write("pick", (args) => args.customer_id), write("ship", (args) => args.item), bill] };
}

const pick = { id: "1", tool: "pick", arguments: { customer_id: "cus_71" } };
const ship = { id: "2", tool: "ship", arguments: { item: "lamp" } };

/** Picks a wrong customer, which shows at step 3. */
async function slip(tx: Transaction, customer_id: string): Promise<Answer> {
  await Promise.all([tx.answer(pick), tx.answer(ship)]);
  return tx.answer({ id: "3", tool: "bill", arguments: { customer_id } });
}

function redo(customer_id: string, more?: object): ToolCall {
  return { id: "4", tool: "redo_step", arguments: { step: 1, tool: "pick", arguments: { customer_id }, ...more } };
}

test("a guess is offered, and redo_step takes it up", async () => {
  const { done, tools } = shop();
  await client.transaction({ tools }, async (tx) => {
    const { causeStep, causeIsGuess, offeredStep, nextStep, content } = await slip(tx, "cus_71");
    assert.deepEqual([causeStep, causeIsGuess, offeredStep, nextStep], [1, true, 1, 3]);
    assert.match(content, /redo_step/);
    assert.deepEqual(done, ["cus_71", "lamp"]);

    const [repaired, behind] = await Promise.all([tx.answer(redo("cus_17", { update_copies: true })), tx.answer(ship)]);
    assert.deepEqual(repaired.content.split("\n", 3), [
      'Step 1 succeeded: "cus_17"',
      'Step 2 (ship "lamp") was replayed: "lamp"',
      'Step 3 (bill "cus_17") was replayed: "bill"',
    ]);
    assert.match(behind.content, /^This call was not run: an earlier call took steps back/);
  });
  assert.deepEqual(done, ["cus_17", "lamp", "bill"]);
});

test("a program replaces a step", async () => {
  const { done, tools } = shop();
  await client.transaction({ tools }, async (tx) => {
    await slip(tx, "cus_71");
    assert.equal(await tx.call("pick", { customer_id: "cus_17" }, { replaces: 1, updateCopies: true }), "cus_17");
  });
  assert.deepEqual(done, ["cus_17", "lamp", "bill"]);
});

test("a redo that was not offered is an answer", async () => {
  const { done, tools } = shop();
  await client.transaction({ tools }, async (tx) => {
    await Promise.all([tx.answer(pick), tx.answer(ship)]);
    assert.match((await tx.answer(redo("cus_17"))).content, /^This call was not run: .*ship "lamp"/s);
    assert.deepEqual(done, ["cus_71", "lamp"]);
    assert.ok((await tx.answer(redo("cus_17"))).ok);
  });
  assert.deepEqual(done, ["cus_17", "lamp"]);
});

test("an unfinished repair is not committed", async () => {
  const stopShort = async (tx: Transaction) => {
    await slip(tx, "cus_71");
    const stopped = await tx.answer(redo("cus_17"));
    assert.match(stopped.replayStopped, /cus_71/);
    return stopped.nextStep;
  };
  const id = randomUUID();
  const { done, tools } = shop();
  await assert.rejects(client.transaction({ id, tools }, stopShort), { code: "failed_precondition" });
  assert.deepEqual([await status(id), ...done], ["ROLLED_BACK"]);

  await client.transaction({ tools }, async (tx) => tx.rollback({ toStep: await stopShort(tx) }));
  assert.deepEqual(done, ["cus_17", "lamp"]);
});

test("a failure in a replay keeps the output of the repair", async () => {
  await client.transaction({ tools: shop().tools }, async (tx) => {
    assert.equal((await slip(tx, ref(1))).causeIsGuess, false);
    const { ok, step, content } = await tx.answer(redo("cus_72"));
    assert.deepEqual([ok, step], [false, 3]);
    assert.match(content, /^Step 1 succeeded: "cus_72"\nStep 2 \(ship "lamp"\) was replayed: "lamp"\n/);
    await tx.rollback();
  });
});

test("any id runs once, though replies are lost", async () => {
  const { done, tools } = shop();
  const ids = ["a", "a", "a", "", undefined, null, "\ud800" + "s".repeat(900)];
  const answers = await new Client({ address: variable("TEST_LOSSY_URL") }).transaction({ tools }, (tx) =>
    Promise.all(ids.map((id, i) => tx.answer({ id, tool: "ship", arguments: { item: "xxyzzzz"[i] } }))),
  );
  assert.equal(done.join(""), "xyzzzz");
  assert.deepEqual(
    answers.map(({ id, repeated }) => [id, repeated]),
    ids.map((id, i) => [id ?? "", i === 1]),
  );
  assert.equal(answers[0]?.content, 'Step 1 succeeded: "x"');
  assert.match(answers[1]?.content ?? "", /^Step 1 returned earlier: "x"\n/);
});

test("large outputs are found under one id", async () => {
  const large = tool({ name: "large", readOnly: true, do: ({ letter }: { letter: string }) => letter.repeat(5 << 20) });
  await client.transaction({ tools: [large] }, async (tx) => {
    for (const letter of "ab") {
      const { output } = await tx.answer({ id: "same", tool: "large", arguments: { letter } });
      assert.ok(output === letter.repeat(5 << 20));
    }
  });
});

for (const [tools, names] of [
  [[], []],
  [["kv.list"], ["kv_list", "redo_step", "undo_step"]],
  [
    ["kv.list", ...shop().tools],
    ["bill", "kv_list", "pick", "redo_step", "ship", "undo_step"],
  ],
] as const) {
  test(`a model has only the ${tools.length} given tools`, async () => {
    await client.transaction({ tools }, async (tx) => {
      assert.deepEqual((await tx.tools()).map(({ name }) => name).sort(), names);
      assert.equal((await tx.answer({ tool: "kv_list", arguments: "null" })).ok, names.length > 0);
      assert.equal((await tx.answer({ tool: "kv.put", arguments: { key: tx.id } })).category, "unknown_tool");
      assert.deepEqual(await tx.call("kv.put", { key: tx.id, value: 1 }), { key: tx.id, value: 1 });
    });
  });
}

test("a model has every tool by default", async () => {
  await client.transaction({}, async (tx) => {
    assert.ok((await tx.tools()).some(({ name }) => name === "kv_put"));
    assert.ok((await tx.answer({ tool: "kv_put", arguments: { key: tx.id } })).ok);
  });
});
