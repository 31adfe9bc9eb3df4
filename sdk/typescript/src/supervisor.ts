/** A program that runs a test node until its own input ends, as that does when the test process dies. */

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const [binary = "", ...flags] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "agenttx-test-"));
const node = spawn(binary, ["serve", "--data-dir", folder, ...flags], { stdio: ["ignore", "inherit", "inherit"] });

node.on("error", ({ message }) => {
  console.error(`cannot run the agenttx program (${message}): put it on PATH, or give its path in AGENTTX_BIN`);
});
node.on("close", () => {
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  process.stdin.destroy();
});

const kill = () => node.kill("SIGKILL");
process.stdin.on("close", kill).resume();
process.on("SIGTERM", kill);
