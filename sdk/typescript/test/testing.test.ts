import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { Client } from "../src/index.ts";
import { node } from "../src/testing.ts";
import { until } from "./helpers.ts";

async function folderFor(t: TestContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "agenttx-"));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

test("a test node takes a tools file and flags, and not the settings of another node", async (t) => {
  const toolsFile = join(await folderFor(t), "tools.yaml");
  await writeFile(toolsFile, "tools: [{name: greet, read_only: true, do: {activity: {name: Greet, task_queue: q}}}]");
  await using own = await node({ toolsFile, flags: ["--tx-idle-timeout-secs", "1"] });
  const status = async (transactionId: string) =>
    (await own.client.request("InspectTransaction", { transactionId })).status;

  const turn = await own.client.open("turn");
  assert.ok((await turn.tools()).some(({ name }) => name === "greet"));
  await turn.detach();
  await own.client.request("BeginTransaction", { transactionId: "plain" });
  await until(async () => (await status("plain")) === "ROLLED_BACK");
  assert.equal(await status("turn"), "IDLE", "a turn has no idle timeout");

  await own.stop();
  await assert.rejects(new Client({ address: own.address }).request("ListTools"), /no agenttx node/);
});

test("a node that cannot start says why", async () => {
  await assert.rejects(node({ binary: "no-such-agenttx" }), /no-such-agenttx.*AGENTTX_BIN/);
  await assert.rejects(node({ flags: ["--no-such-flag"] }), /did not start: .*no-such-flag/s);
});

for (const [ending, code] of [
  ["forgets it", ""],
  ["is killed", "process.kill(process.pid, 'SIGKILL')"],
]) {
  test(`a node is removed when the test process ${ending ?? ""}`, async (t) => {
    const folder = await folderFor(t);
    const program = `
      import { readdirSync, writeSync } from "node:fs";
      import { node } from ${JSON.stringify(new URL("../src/testing.ts", import.meta.url))};
      await node();
      writeSync(1, readdirSync(process.env.TMPDIR).join());
      ${code ?? ""}`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", program], {
      env: { ...process.env, TMPDIR: folder },
    });
    const exited = once(child, "exit");
    assert.match(String(await once(child.stdout, "data")), /agenttx-test-/);
    await exited;
    // The folder goes only after the node has ended.
    await until(async () => (await readdir(folder)).length === 0);
  });
}
