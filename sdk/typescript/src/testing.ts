/** A throwaway node, for tests of your own code. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "./client.ts";
import { AgentTxError } from "./errors.ts";

const maxLog = 16 * 1024;

export interface TestNodeOptions {
  /** The agenttx program. By default AGENTTX_BIN, or the one on PATH. */
  binary?: string;
  /** The path of a tools file. */
  toolsFile?: string;
  /** More flags of `agenttx serve`. */
  flags?: readonly string[];
}

export interface TestNode {
  readonly client: Client;
  /** The API's host and port. */
  readonly address: string;
  /** Ends the node and removes its data. That also happens when this process ends, in whatever way. */
  stop(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** Starts a node on free ports, with a temporary folder, and waits until it is ready. */
export async function node({ binary, toolsFile, flags = [] }: TestNodeOptions = {}): Promise<TestNode> {
  const command = [
    fileURLToPath(new URL(`supervisor${extname(import.meta.url)}`, import.meta.url)),
    binary || process.env.AGENTTX_BIN || "agenttx",
    "--listen-addr=127.0.0.1:0",
    "--temporal-port=0",
    "--ui-port=0",
    ...(toolsFile ? ["--tools-file", toolsFile] : []),
    ...flags,
  ];
  // The settings of a developer's own node and cluster are not for tests.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(AGENTTX|TEMPORAL)_/.test(name)));
  // Detached, so that Ctrl-C leaves it to clean up.
  const supervisor = spawn(process.execPath, command, { env, detached: true, windowsHide: true });
  const closed = once(supervisor, "close");
  const handles = [supervisor, ...supervisor.stdio.filter((pipe) => pipe instanceof Socket)];

  let printed = "";
  let log = "";
  supervisor.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-maxLog)));
  const address = await new Promise<string>((resolve, reject) => {
    supervisor.stdout.setEncoding("utf8").on("data", (text: string) => {
      const [, address] = /^ {2}API +(\S+).*agenttx is ready/ms.exec((printed += text)) ?? [];
      if (address) resolve(address);
    });
    closed.then(() => reject(new AgentTxError(`the test node did not start: ${log.trim()}`)), reject);
  });

  // A node that was not stopped must not keep the tests from ending.
  for (const handle of handles) handle.unref();
  const stop = async () => {
    for (const handle of handles) handle.ref();
    supervisor.stdin.destroy();
    await closed;
  };
  return { client: new Client({ address, token: "", tls: false }), address, stop, [Symbol.asyncDispose]: stop };
}
