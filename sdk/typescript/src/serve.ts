/** Runs the undos, deferred calls and approved calls of transactions that nobody holds. */

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentTxError, asError, hasCode, quote, refusedByNode } from "./errors.ts";
import { invoke } from "./invoke.ts";
import { longestPauseMs, type Node } from "./node.ts";
import { partingMs, Runner } from "./runner.ts";
import { untilInterrupted } from "./signals.ts";
import type { Tool } from "./tool.ts";

export interface ServeOptions {
  /** Serve only this agent's transactions. */
  agent?: string;
  /** Stops it. Without one, SIGINT and SIGTERM do. */
  signal?: AbortSignal;
}

export async function serve(node: Node, tools: readonly (Tool | string)[], options: ServeOptions): Promise<void> {
  const functions = tools.filter((tool) => typeof tool !== "string");
  if (functions.length === 0) throw new TypeError("serve needs at least one function");
  const run = (signal: AbortSignal) => new Server(node, functions, signal, options.agent).run();
  await (options.signal ? run(options.signal) : untilInterrupted(run));
}

class Server {
  readonly #runner: Runner;
  readonly #request: { tools: object[]; agentId?: string };
  readonly #stop: AbortSignal;
  #failure?: Error;

  constructor(node: Node, tools: Tool[], stop: AbortSignal, agentId?: string) {
    this.#request = { tools: tools.map((tool) => tool.declaration), agentId };
    this.#stop = stop;
    // A stop does not cut functions short, since that would leave them in doubt.
    const never = new AbortController().signal;
    setMaxListeners(0, never);
    this.#runner = new Runner(node, {
      names: { holder: randomUUID() },
      run: (call) => {
        const tool = tools.find(({ name }) => name === call.toolName);
        if (!tool) throw new AgentTxError(`the node asked for ${quote(call.toolName)}, which is not served here`);
        return invoke(tool, call, never);
      },
      resends: (error) => passes(error) && !stop.aborted && !this.#failure,
      fail: (error) => {
        // The node refuses a report that it no longer waits for, and has then decided what follows.
        if (!refusedByNode(error)) this.#failure ??= asError(error);
      },
    });
  }

  async run(): Promise<void> {
    await this.#takeCalls().catch((error: unknown) => (this.#failure ??= asError(error)));
    // To ask for no tools shows that this process is alive, and brings a call whose reply the stop cut off.
    const request = { ...this.#request, tools: [], waitMs: longestPauseMs };
    do await this.#runner.next(request, AbortSignal.timeout(partingMs)).catch(() => sleep(longestPauseMs));
    while (this.#runner.isBusy);
    if (this.#failure) throw this.#failure;
  }

  async #takeCalls(): Promise<void> {
    let warned = false;
    while (!this.#stop.aborted && !this.#failure) {
      try {
        await this.#runner.next(this.#request, this.#stop);
        warned = false;
      } catch (error) {
        if (error === this.#stop.reason) return;
        if (!passes(error)) throw error;
        if (!warned) process.emitWarning(`serve goes on trying: ${asError(error).message}`, "AgentTxWarning");
        warned = true;
        await sleep(longestPauseMs);
      }
    }
  }
}

/** Reports whether an error may pass by itself, as an outage does. */
function passes(error: unknown): boolean {
  return hasCode(error, "unavailable", "canceled", "deadline_exceeded", "resource_exhausted", "internal");
}
