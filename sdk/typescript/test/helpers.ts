/** These tests need a node. `go test -tags external ./sdk/scenarios -run 'TestTypeScript$'` starts one and runs them. */

import assert from "node:assert/strict";
import { Client } from "../src/index.js";

export function variable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

export const client = new Client({ address: variable("AGENTTX_LISTEN_ADDR") });

export async function status(transactionId: string): Promise<unknown> {
  return (await client.request("InspectTransaction", { transactionId })).status;
}
