/** These tests need a node. `go test -tags external ./sdk/scenarios -run 'TestTypeScript$'` starts one and runs them. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, tool } from "../src/index.ts";

export function variable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

export const client = new Client({ address: variable("AGENTTX_LISTEN_ADDR") });

export async function status(transactionId: string): Promise<unknown> {
  return (await client.request("InspectTransaction", { transactionId })).status;
}

export async function approve(transactionId: string): Promise<void> {
  const { digest } = await client.request("DiffTransaction", { transactionId });
  await client.request("ApproveTransaction", { transactionId, digest, name: "Ada" });
}

export async function until(holds: () => unknown): Promise<void> {
  while (!(await holds())) await sleep(20);
}

/** Returns a function whose calls all wait until it has been called this many times. */
export function barrier(count: number): () => Promise<void> {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return () => {
    if (--count === 0) open();
    return opened;
  };
}

/** Returns a reversible and a deferred tool, which say in events what they do. */
export function airline(events: string[] = []) {
  const book = tool({
    name: "book",
    do: ({ seat }: { seat: string }) => ({ seat, number: events.push(`book ${seat}`) }),
    undo: ({ seat }) => events.push(`cancel ${seat}`),
  });
  const mail = tool({ name: "mail", deferred: true, do: () => events.push("mail") });
  return { events, book, mail, tools: [book, mail] };
}
