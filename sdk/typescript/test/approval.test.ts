import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { z } from "zod";
import { AwaitingApproval, Held, ref, Refused, type Saga, tool, type ToolDefinition } from "../src/index.ts";
import { airline, approve, client, status, until } from "./helpers.ts";

interface Refund {
  cents: number;
  closed?: boolean;
}
type Approval = ToolDefinition<Refund, unknown>["approval"];

function bank(approval: Approval = ({ cents }) => cents > 100) {
  const { events, book } = airline();
  const refund = tool({
    name: "refund",
    irreversible: true,
    approval,
    do: ({ cents, closed }: Refund) => {
      if (closed) throw new Refused("the account is closed");
      events.push(`refund ${cents}`);
      return { id: `r${cents}` };
    },
  });
  return { id: randomUUID(), events, book, refund, tools: [book, refund] };
}

/** Leaves a transaction that has booked a seat, and whose refund awaits approval. */
async function asked(closed = false) {
  const made = bank();
  const { id, tools, book, refund, events } = made;
  const block = client.transaction({ id, tools, agent: id }, async (tx) => {
    await tx.call(book, { seat: "1A" });
    await tx.call(refund, { cents: 500, closed });
    return "done";
  });
  await assert.rejects(block, { name: "AwaitingApproval", transactionId: id, result: "done" });
  assert.deepEqual([await status(id), events], ["AWAITING_APPROVAL", ["book 1A"]]);
  return made;
}

/** Approves, and then does the work that the approver's request waits for. */
async function approved<T>(id: string, work: () => Promise<T>): Promise<T> {
  const decided = until(async () => (await status(id)) !== "AWAITING_APPROVAL");
  return (await Promise.all([decided.then(work), approve(id)]))[0];
}

function reject(transactionId: string): Promise<unknown> {
  return client.request("RejectTransaction", { transactionId, reason: "too much" });
}

test("true, a schema or a predicate says which calls are held", async () => {
  const approvals: Approval[] = [
    true,
    { properties: { cents: { exclusiveMinimum: 100 } } },
    ({ cents }) => Promise.resolve(cents > 100),
  ];
  for (const approval of approvals) {
    const { id, tools, events } = bank(approval);
    const tx = await client.open(id, tools);
    const [small, large] = await tx.answerAll([100, 101].map((cents) => ({ tool: "refund", arguments: { cents } })));
    await tx.detach();
    assert.deepEqual([small?.held, events], approval === true ? [true, []] : [false, ["refund 100"]]);
    assert.deepEqual([large?.ok, large?.held, large?.output], [true, true, undefined]);
    assert.match(large?.content ?? "", /^Step 2 has not run/);
  }
});

test("a predicate without an answer fails the step", async () => {
  const predicates = new Map<RegExp, Approval>([
    [/approval check failed: .*no limits/, () => Promise.reject(new Error("no limits"))],
    [/neither true nor false/, () => undefined as never],
  ]);
  for (const [why, predicate] of predicates) {
    const { id, tools, refund, events } = bank(predicate);
    await client.transaction({ id, tools }, (tx) => assert.rejects(tx.call(refund, { cents: 1 }), why));
    assert.deepEqual([await status(id), events], ["COMMITTED", []]);
  }
});

test("an unfit approval is refused at once", () => {
  for (const unfit of ["yes", null, ["refund"], z.object({})])
    assert.throws(() => bank(unfit as never), /the approval of "refund"/);
});

test("a held call has no result, but can be referred to", async (t) => {
  const { id, tools, book, refund, events } = bank();
  const tx = await client.open(id, tools);
  t.after(() => tx.detach());
  const held = await tx.call(refund, { cents: 500 });
  for (const use of [() => held.id, () => ({ ...held }), () => JSON.stringify(held), () => "id" in held])
    assert.throws(use, /step 1 is held/);
  assert.match(inspect(held), /Held \{ step: 1 \}/);
  assert.ok(held instanceof Held);
  await tx.call(book, { seat: ref(held.step, "id") });
  await assert.rejects(tx.waitForDecision(), /does not await approval/);
  await assert.rejects(tx.commit(), AwaitingApproval);
  await assert.rejects(tx.waitForDecision({ timeoutMs: 50 }), AwaitingApproval);
  await assert.rejects(tx.waitForDecision({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  const [{ committed }] = await Promise.all([tx.waitForDecision(), approve(id)]);
  assert.deepEqual([committed, events], [true, ["refund 500", "book r500"]]);
});

test("a later process runs the approved calls", async () => {
  const { id } = await asked();
  const { tools, events } = bank();
  const { outcome, by } = await approved(id, async () => (await client.open(id, tools)).waitForDecision());
  assert.deepEqual([outcome, events], ["committed", ["refund 500"]]);
  assert.match(by, /Ada/);
});

test("serve runs the approved calls", async () => {
  const { id, tools, events } = await asked();
  const stop = new AbortController();
  const served = client.serve(tools, { agent: id, signal: stop.signal });
  await approve(id)
    .then(() => until(async () => (await status(id)) === "COMMITTED"))
    .finally(() => stop.abort());
  await served;
  assert.deepEqual(events, ["book 1A", "refund 500"]);
});

test("an error in a later block leaves the request", async () => {
  const { id, tools, events } = await asked();
  const cause = new Error("a bug");
  const block = client.transaction({ id, tools }, () => Promise.reject(cause));
  await assert.rejects(block, { name: "AwaitingApproval", cause });
  assert.deepEqual([await status(id), events], ["AWAITING_APPROVAL", ["book 1A"]]);
});

test("a returned and a rejected transaction go on", async (t) => {
  const { id, tools, refund, events } = await asked(true);
  const tx = await client.open(id, tools);
  t.after(() => tx.detach());
  const [returned] = await Promise.all([tx.waitForDecision(), approve(id)]);
  assert.deepEqual([returned.outcome, returned.committed], ["returned", false]);
  assert.match(returned.content, /the account is closed/);
  await tx.call(refund, { cents: 400 }, { replaces: 2 });
  await assert.rejects(tx.commit(), AwaitingApproval);
  const [{ outcome, reason }] = await Promise.all([tx.waitForDecision(), reject(id)]);
  assert.deepEqual([outcome, reason], ["rejected", "too much"]);
  await tx.call(refund, { cents: 50 });
  assert.deepEqual(events, ["book 1A", "refund 50"]);
});

test("a rollback ends the wait", async () => {
  const { id, tools, events } = await asked();
  const tx = await client.open(id, tools);
  const rollback = client.request("RollbackTransaction", { transactionId: id, reason: "never mind" });
  const [{ outcome, reason }] = await Promise.all([tx.waitForDecision(), rollback]);
  assert.deepEqual([outcome, reason, events], ["ended", "never mind", ["book 1A", "cancel 1A"]]);
});

function saga() {
  const { id, tools, events } = bank();
  const pay = () => ({ id: `r${events.push("pay")}` });
  async function body(tx: Saga) {
    await tx.call("seat", "book", { seat: "1A" });
    assert.ok((await tx.step("pay", { do: pay, irreversible: true, approval: true })) instanceof Held);
    await tx.call("another", "book", { seat: ref(2, "id") });
    return "done";
  }
  return { id, events, run: () => client.run(id, body, { tools }) };
}

test("a saga waits, and its next run makes the approved steps", async () => {
  const { id, events, run } = saga();
  for (let runs = 0; runs < 2; runs++) await assert.rejects(run(), { name: "AwaitingApproval", result: "done" });
  assert.deepEqual(events, ["book 1A"]);
  assert.equal(await approved(id, run), "done");
  assert.deepEqual([await status(id), events], ["COMMITTED", ["book 1A", "pay", "book r2"]]);
});

test("a saga that was opened by mistake asks again", async () => {
  const { id, events, run } = saga();
  await assert.rejects(run(), AwaitingApproval);
  const tx = await client.open(id, []);
  const { reason } = await approved(id, () => tx.waitForDecision()).finally(() => tx.detach());
  assert.match(reason, /run the saga again/);
  await assert.rejects(run(), AwaitingApproval);
  assert.equal(await approved(id, run), "done");
  assert.deepEqual(events, ["book 1A", "pay", "book r2"]);
});

test("a rejected saga is undone", async () => {
  const { id, events, run } = saga();
  await assert.rejects(run(), AwaitingApproval);
  await reject(id);
  await assert.rejects(run(), { name: "RolledBack", message: /a person rejected it: too much/ });
  assert.deepEqual(events, ["book 1A", "cancel 1A"]);
});

test("short turns leave no approved call in doubt", async () => {
  const id = randomUUID();
  const amounts = Array.from({ length: 20 }, (_, i) => i);
  const paid: number[] = [];
  const refund = tool({
    name: "refund",
    irreversible: true,
    approval: true,
    do: async ({ cents }: Refund, { signal }) => paid.push(await sleep(10, cents, { signal })),
  });
  await assert.rejects(
    client.transaction({ id, tools: [refund] }, (tx) =>
      Promise.all(amounts.map((cents) => tx.call(refund, { cents }))),
    ),
    AwaitingApproval,
  );
  await approved(id, async () => {
    while (paid.length < amounts.length && (await status(id)) === "COMMITTING") {
      const tx = await client.open(id, [refund]);
      await sleep(Math.random() * 20);
      await tx.detach();
    }
  });
  assert.deepEqual([await status(id), paid], ["COMMITTED", amounts]);
});
