/** Times this package for bench/speed, which sends each call as a line of JSON and reads its milliseconds. */

import { createInterface } from "node:readline";
import { Client, type Saga, type Transaction } from "../src/index.ts";

interface Step {
  tool_name: string;
  arguments: object;
}

interface Call {
  action: "begin" | "step" | "steps" | "commit" | "rollback" | "list" | "inspect" | "saga";
  id: string;
  steps: [Step, ...Step[]];
  first: number;
  replay: boolean;
  length: number;
}

/** Keeps a transaction open from one call to the next. Leaving it commits. */
interface Block {
  tx: Transaction;
  leave: () => Promise<void>;
}

const client = new Client();
let block: Block | undefined;

/** Returns the block of the transaction with this id, after leaving that of any other. */
async function enter(id: string): Promise<Block> {
  if (block?.tx.id === id) return block;
  await block?.leave();
  return (block = await new Promise<Block>((entered) => {
    const ended: Promise<void> = client.transaction(
      { id },
      (tx) => new Promise<void>((end) => entered({ tx, leave: () => (end(), ended) })),
    );
  }));
}

async function saga(tx: Saga, length: number): Promise<void> {
  for (let n = 0; n < length; n++) await tx.step(`step-${n}`, { do: () => true, undo: () => undefined });
}

function batch({ id, first, steps }: Call): Promise<unknown> {
  const encoded = steps.map((step) => ({ toolName: step.tool_name, argumentsJson: JSON.stringify(step.arguments) }));
  return client.request("ExecuteSteps", { transactionId: id, stepId: first, steps: encoded });
}

/** Returns what is to be timed. */
async function prepare(call: Call): Promise<() => Promise<unknown>> {
  const { id, steps, replay } = call;
  switch (call.action) {
    case "begin":
      await block?.leave();
      return () => enter(id);
    case "step": {
      const { tx } = await enter(id);
      return () =>
        tx.answer({ id: "timed", tool: steps[0].tool_name, arguments: steps[0].arguments }, { replay, literal: false });
    }
    case "steps":
      return () => batch(call);
    case "commit":
      return (await enter(id)).leave;
    case "rollback": {
      const { tx } = await enter(id);
      return () => tx.rollback();
    }
    case "list":
      return () => client.request("ListTransactions");
    case "inspect":
      return () => client.request("InspectTransaction", { transactionId: id });
    case "saga":
      return () => client.run(id, (tx) => saga(tx, call.length));
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const work = await prepare(JSON.parse(line) as Call);
  const began = performance.now();
  await work();
  console.log(performance.now() - began);
}
