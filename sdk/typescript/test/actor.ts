/** Plays the scenarios of sdk/scenarios. */

import { appendFileSync, existsSync } from "node:fs";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallContext,
  Client,
  ref,
  type Saga,
  StepError,
  Suspended,
  tool,
  type ToolCall,
  type Transaction,
  UndeliveredError,
} from "../src/index.ts";

type Integer = number | bigint;
type PlannedFunction = Record<"name" | "number" | "fail" | "fail_for" | "pause" | "post", string> &
  Record<"read_only" | "idempotent" | "catch" | "deferred", boolean>;
type Plan = Record<"address" | "id" | "ledger" | "gate" | "raise", string> & {
  functions: PlannedFunction[];
  calls?: (ToolCall & { customer_from: number })[];
};

const plan = (await json(process.stdin)) as Plan;

function note(...words: (string | Integer)[]): void {
  appendFileSync(plan.ledger, `${words.join(" ")}\n`);
}

async function pause(wanted: boolean, signal: AbortSignal): Promise<void> {
  while (wanted && !existsSync(plan.gate)) await sleep(10, undefined, { signal });
}

async function act(f: PlannedFunction, { key, signal }: CallContext, customer?: Integer): Promise<{ id: bigint }> {
  note("do", f.name, customer ?? "-", key);
  await pause(f.pause === "do", signal);
  if (f.post) {
    const response = await fetch(f.post, { method: "POST" });
    if (!response.ok) throw new Error(await response.text(), { cause: response });
    await response.json();
  }
  if (f.fail && ["", String(customer)].includes(f.fail_for)) throw new Error(f.fail);
  return { id: BigInt(f.number) };
}

async function undo(f: PlannedFunction, { key, signal }: CallContext, result: { id: Integer }): Promise<void> {
  note("undo", f.name, result.id, key);
  await pause(f.pause === "undo", signal);
}

async function saga(tx: Saga): Promise<void> {
  for (const f of plan.functions) {
    if (f.deferred) {
      await tx.call(f.name, f.name);
      continue;
    }
    try {
      const { id } = await tx.step(f.name, {
        readOnly: f.read_only,
        idempotent: f.idempotent,
        do: (context) => act(f, context),
        undo: f.read_only ? undefined : (result, context) => undo(f, context, result),
      });
      note("got", f.name, id);
    } catch (error) {
      if (!f.catch) throw error;
      // Any other error is swallowed, as careless code would: the saga must stop all the same.
      if (error instanceof StepError) note("caught", f.name, error.category);
    }
  }
  if (plan.raise) throw new Error(plan.raise);
}

async function agent(tx: Transaction): Promise<void> {
  for (const call of plan.calls ?? []) {
    if (call.customer_from) call.arguments = { customer_id: ref(call.customer_from, "id") };
    const answer = await tx.answer(call);
    if (answer.ok) note("got", call.tool, (answer.output as { id?: Integer }).id ?? "-");
    else note("caught", call.tool, answer.category);
  }
  if (plan.raise) throw new Error(plan.raise);
}

function toolOf(f: PlannedFunction) {
  return tool({
    name: f.name,
    deferred: f.deferred,
    readOnly: f.read_only,
    idempotent: f.idempotent,
    do: (args: { customer_id?: Integer }, context) => act(f, context, args.customer_id),
    undo: f.read_only || f.deferred ? undefined : (result, _, context) => undo(f, context, result),
  });
}

const interrupt = new AbortController();
process.once("SIGTERM", () => interrupt.abort());
const { signal } = interrupt;
const client = new Client({ address: plan.address });
note("start");
try {
  if (plan.calls) await client.transaction({ id: plan.id, tools: plan.functions.map(toolOf), signal }, agent);
  else await client.run(plan.id, saga, { signal, tools: plan.functions.filter((f) => f.deferred).map(toolOf) });
  note("end", "committed");
} catch (error) {
  if (error instanceof UndeliveredError) note("end", "undelivered");
  else note("end", error instanceof Suspended ? "suspended" : "failed");
  console.error(error);
}
