import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Client, Retry, type Tool, tool, UndeliveredError, withUndoData } from "../src/index.ts";
import { node } from "../src/testing.ts";
import { barrier, client, status, until, variable } from "./helpers.ts";

function startServer(t: TestContext, address: string) {
  const server = spawn(process.execPath, [fileURLToPath(new URL("server.ts", import.meta.url))], {
    env: { AGENTTX_LISTEN_ADDR: address },
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => server.kill("SIGKILL"));
  const lines: string[] = [];
  createInterface(server.stdout).on("line", (line) => lines.push(line));
  return { server, lines };
}

/** Commits calls of a deferred function that fails here, and returns the transaction's id and the latest key. */
async function leaveUndelivered(on: Client, name: string, agent?: string) {
  const left = { id: randomUUID(), key: "" };
  const failing = tool({
    name,
    deferred: true,
    tries: 1,
    timeoutMs: 150_000,
    do: (_, { key }) => {
      left.key = key;
      throw new Retry("the service is down");
    },
  });
  const tx = await on.open(left.id, [failing], { agent });
  await tx.call(failing);
  await assert.rejects(tx.commit(), UndeliveredError);
  return left;
}

async function isDelivered(on: Client, transactionId: string): Promise<boolean> {
  return !(await on.request("InspectTransaction", { transactionId })).undelivered;
}

/** Serves until the test ends. */
function serve(t: TestContext, on: Client, tools: Tool[], agent?: string): () => Promise<void> {
  const controller = new AbortController();
  const served = on.serve(tools, { agent, signal: controller.signal });
  const stop = () => {
    controller.abort();
    return served;
  };
  t.after(stop);
  return stop;
}

test("with no caller but a serve process", async (t) => {
  await using own = await node();
  const book = tool({ name: "book", do: () => withUndoData("booked", { seat: "1A" }), undo: () => assert.fail() });
  const turn = await own.client.open("trip", [book]);
  await turn.call(book);
  await turn.detach();
  const refund = await leaveUndelivered(own.client, "refund");
  const { server, lines } = startServer(t, own.address);

  await t.test("a deferred call that met an outage is delivered", async () => {
    await until(async () => (await isDelivered(own.client, refund.id)) && lines.length);
    assert.deepEqual(lines.splice(0), [`refund ${refund.key}`]);
  });

  await t.test("agenttx rollback undoes a function", async () => {
    await promisify(execFile)(variable("AGENTTX_BIN"), ["rollback", "trip"], {
      env: { AGENTTX_LISTEN_ADDR: own.address },
    });
    assert.equal((await own.client.request("InspectTransaction", { transactionId: "trip" })).status, "ROLLED_BACK");
    await until(() => lines.length);
    assert.deepEqual(lines.splice(0), ["cancel 1A"]);
  });

  await t.test("Ctrl-C ends it once its call is reported", async () => {
    const { id } = await leaveUndelivered(own.client, "slow");
    await until(() => lines.includes("began"));
    const exited = once(server, "exit");
    server.kill("SIGINT");
    await sleep(4000); // Longer than the node waits for a server that has stopped asking.
    server.stdin.write("\n");
    assert.deepEqual(await exited, [null, "SIGINT"]);
    await until(() => isDelivered(own.client, id));
  });
});

test("calls run side by side and once, for one agent, though replies are lost", async (t) => {
  const name = `send_${randomUUID()}`;
  const other = await leaveUndelivered(client, name, "another");
  const ours = [await leaveUndelivered(client, name, "ours"), await leaveUndelivered(client, name, "ours")];
  const together = barrier(2);
  const keys: string[] = [];
  const send = tool({ name, deferred: true, do: (_, { key }) => together().then(() => keys.push(key)) });
  const stop = serve(t, new Client({ address: variable("TEST_LOSSY_URL") }), [send], "ours");
  for (const { id } of ours) await until(() => isDelivered(client, id));
  await stop();
  assert.deepEqual(keys.sort(), ours.map(({ key }) => key).sort());
  assert.deepEqual([await status(other.id), await isDelivered(client, other.id)], ["COMMITTED", false]);
});

test("it waits for a node that is down, and a call outlasts a restart", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "agenttx-"));
  t.after(() => rm(folder, { recursive: true }));
  await using first = await node({ flags: ["--data-dir", folder] });
  const start = () => node({ flags: ["--data-dir", folder, "--listen-addr", first.address] });
  const { id } = await leaveUndelivered(first.client, "send");
  await first.stop();

  const gate = barrier(2);
  let runs = 0;
  const send = tool({ name: "send", deferred: true, do: () => (runs++ ? undefined : gate()) });
  const warned = once(process, "warning");
  const stop = serve(t, new Client({ address: first.address, token: "", resendForMs: 0 }), [send]);
  assert.match(String(await warned), /serve goes on trying: no agenttx node/);

  await using second = await start();
  await until(() => runs);
  await second.stop();
  await gate();
  await using third = await start();
  await until(() => isDelivered(third.client, id));
  await stop();
  assert.equal(runs, 1);
});

test("it refuses what waiting cannot mend", async () => {
  await assert.rejects(client.serve(["kv.get"]), /at least one function/);
  const send = tool({ name: "send", deferred: true, do: String });
  await assert.rejects(new Client({ token: "wrong" }).serve([send]), { code: "unauthenticated" });
  assert.equal(process.listenerCount("SIGINT"), 0);
});
