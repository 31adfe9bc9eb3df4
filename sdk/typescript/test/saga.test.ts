import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, RolledBack, type Saga, Suspended } from "../src/index.ts";
import { client, status, variable } from "./helpers.ts";

const read = { do: () => 1, readOnly: true };

for (const [problem, mistake] of Object.entries<(tx: Saga) => Promise<unknown>>({
  "used twice": (tx) => tx.step("a", read),
  "needs a name": (tx) => tx.step("", read),
  "exactly one of": (tx) => tx.step("b", { do: () => 1 }),
})) {
  test(`a swallowed mistake leaves it open: ${problem}`, async () => {
    const id = randomUUID();
    const events: string[] = [];
    const run = client.run(id, async (tx) => {
      await tx.step("a", { do: () => 1, undo: () => events.push("undone") });
      await mistake(tx).catch(String);
      await tx.step("c", { do: () => events.push("run"), readOnly: true }).catch(String);
    });
    await assert.rejects(run, { name: "Suspended", message: new RegExp(problem) });
    assert.deepEqual([await status(id), events], ["ACTIVE", []]);
  });
}

test("a function that outlasts an interrupt keeps its result", async () => {
  const id = randomUUID();
  const interrupt = new AbortController();
  const charge = () => (interrupt.abort(), sleep(100, "first"));
  await assert.rejects(
    client.run(id, (tx) => tx.step("a", { do: charge, irreversible: true }), interrupt),
    Suspended,
  );
  assert.equal(await client.run(id, (tx) => tx.step("a", { do: () => "second", irreversible: true })), "first");
  assert.equal(await client.run(id, () => "third"), undefined);
});

test("a step that blocks the event loop keeps the hold", async () => {
  // A hold that is not kept lapses in 3 seconds.
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
  assert.equal(
    await client.run(randomUUID(), (tx) => tx.step("crunch", { do: block, irreversible: true })),
    "timed-out",
  );
});

test("a step's signal aborts at its timeout", async () => {
  await client.run(randomUUID(), async (tx) => {
    const hang = tx.step("hang", {
      do: ({ signal }) => sleep(1e6, 0, { signal }),
      readOnly: true,
      timeoutMs: 300,
      tries: 1,
    });
    await assert.rejects(hang, { category: "timeout" });
  });
});

test("parallel steps are refused, and the first finishes", async () => {
  const id = randomUUID();
  const both = (tx: Saga) =>
    Promise.all(["a", "b"].map((name) => tx.step(name, { do: () => sleep(100, 1), irreversible: true })));
  await assert.rejects(client.run(id, both), /one at a time/);
  assert.equal(await client.run(id, (tx) => tx.step("a", { do: () => 2, irreversible: true })), 1);
});

test("throwing undefined undoes it", async () => {
  // oxlint-disable-next-line typescript/prefer-promise-reject-errors -- as careless code does
  const body = () => Promise.reject();
  await assert.rejects(client.run(randomUUID(), body), RolledBack);
});

test("a lost hold stops the function, and cannot be swallowed", async () => {
  const run = new Client({ address: variable("TEST_LAPSING_URL") }).run(randomUUID(), (tx) =>
    tx.step("a", { do: ({ signal }) => sleep(1e6, 0, { signal }), readOnly: true, timeoutMs: 1e6 }).catch(String),
  );
  await assert.rejects(run, { name: "Suspended", message: /hold on the transaction was lost/ });
});

test("a rollback from outside", async () => {
  const undone: number[] = [];
  const run = client.run(randomUUID(), async (tx) => {
    await tx.step("a", { do: () => 1, undo: (result) => undone.push(result) });
    await client.request("RollbackTransaction", { transactionId: tx.id, reason: "the user left" });
    await tx.step("b", read);
  });
  await assert.rejects(run, { name: "RolledBack", message: /the user left/ });
  assert.deepEqual(undone, [1]);
});

test("a large result is stored and undone", async () => {
  const id = randomUUID();
  const large = "é".repeat(5 << 19);
  const whole: boolean[] = [];
  const endingWith = (error: Error) => async (tx: Saga) => {
    whole.push((await tx.step("a", { do: () => large, undo: (text) => whole.push(text === large) })) === large);
    throw error;
  };
  await assert.rejects(client.run(id, endingWith(new Suspended())), Suspended);
  await assert.rejects(client.run(id, endingWith(new Error())), RolledBack);
  assert.deepEqual(whole, [true, true, true]);
});
