/** The hold: this process's right to run one transaction's functions. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "./api.js";
import { AgentTxError, asError, changed, hasCode, NodeError, quote } from "./errors.js";
import { invoke, lostOutput, type Report } from "./invoke.js";
import { longestPauseMs, type Node } from "./node.js";
import type { Tool } from "./tool.js";

const longPollMs = 25_000;
/** For how long a holder that stops still tries to tell the node something. */
const partingMs = 2000;
/** The largest report that goes with a NextCall. The node never refuses one so small. */
const maxRidingBytes = 32 * 1024;

type CallReport = Report & { id: string };

const within = new AsyncLocalStorage<Call>();

/** Keeps the hold, and runs the calls that the node hands out. */
export class Hold {
  readonly tools = new Map<string, Tool>();
  /** By the call's key, the time of each undo whose latest try failed. */
  readonly failedUndos = new Map<string, number>();
  /** The latest step that a function completed, and its output. */
  latest: { step?: number; output?: string } = {};
  /** Settles when no function runs. */
  idle: Promise<unknown> = Promise.resolve();

  readonly #node: Node;
  readonly #names: { transactionId: string; holder: string };
  readonly #poll: object;
  readonly #stop = new AbortController();
  readonly #parted = new AbortController();
  readonly #released = new AbortController();
  #kept?: Promise<unknown>;
  #server?: Promise<void>;
  #running?: Call;
  #asked = false;
  /** The node has no more calls to hand out. */
  #over = false;

  constructor(node: Node, transactionId: string) {
    this.#node = node;
    this.#names = { transactionId, holder: randomUUID() };
    this.#poll = { ...this.#names, waitMs: longPollMs };
  }

  /** Aborts, with an Error for its reason, when the functions must stop. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** The code that asks is one of this transaction's functions, and the node is waiting for it. */
  get isInFunction(): boolean {
    return this.#running !== undefined && within.getStore() === this.#running;
  }

  /** Begins or resumes the transaction, and waits for any other holder to let go. Returns true if it is new. */
  async begin(request: object, signal?: AbortSignal): Promise<boolean> {
    const { held: isNew = false } = await this.#node.send(
      "BeginTransaction",
      { ...this.#names, ...request },
      { signal },
    );
    this.#asked = true;
    if (!isNew) while (!(await this.#node.send("HoldTransaction", this.#poll, { signal })).held);
    await new Promise<void>((sent) => {
      const keep = this.#node.send("KeepHold", this.#names, { signal: this.#released.signal, onSent: sent });
      this.#kept = keep.then(() => (this.#over = true), this.#end).finally(sent);
    });
    return isNew;
  }

  /** Starts asking the node for calls, unless that has started. */
  serve(): void {
    if (this.#kept) this.#server ??= this.#serve().catch(this.#end);
  }

  stop(reason: unknown): void {
    this.#stop.abort(asError(reason));
  }

  /** Stops, waits for the function that is running, and lets go. */
  async release(): Promise<void> {
    this.stop(new AgentTxError("the transaction was closed in this process"));
    await this.idle;
    // A report outlasts an interrupt by a moment, so that a function that finished is not left in doubt.
    const timer = setTimeout(() => this.#parted.abort(), partingMs);
    await this.#server;
    clearTimeout(timer);
    if (this.#asked && !this.#over) {
      const signal = AbortSignal.timeout(partingMs);
      // If this is lost, the hold lapses.
      await this.#node.send("KeepHold", { ...this.#names, release: true }, { signal }).catch(() => undefined);
    }
    this.#released.abort();
    await this.#kept;
  }

  /** Takes in the answer after which the node will hand this holder no call. */
  readonly #end = (error: unknown): void => {
    if (hasCode(error, "not_found")) this.#over = true;
    else if (!hasCode(error, "failed_precondition")) this.stop(error);
    else this.stop(new NodeError(`the hold on the transaction was lost: ${error.message}`, error.code));
  };

  async #serve(): Promise<void> {
    let last: CallReport | undefined;
    /** The last report, if it is to go with the next request. */
    let riding: CallReport | undefined;
    while (!this.#over) {
      const call = await this.#nextCall(riding);
      riding = undefined;
      if (!call) continue;
      // A call comes again until its report is taken, and must not run again.
      if (call.id !== last?.id) {
        last = { id: call.id, ...(await this.#run(call)) };
        if (Buffer.byteLength(JSON.stringify(last)) <= maxRidingBytes) riding = last;
      }
      if (!riding) await this.#deliver(last);
    }
  }

  async #nextCall(report?: CallReport): Promise<Call | undefined> {
    try {
      return (await this.#node.send("NextCall", { ...this.#poll, report }, { signal: this.signal })).call;
    } catch (error) {
      // The hold has stopped, so nobody would hear of a failure.
      if (report && this.signal.aborted && !this.#over) await this.#deliver(report).catch(() => undefined);
      throw error;
    }
  }

  async #run(call: Call): Promise<Report> {
    this.signal.throwIfAborted();
    const tool = this.tools.get(call.toolName);
    if (!tool) throw changed(`step ${call.stepId ?? 0} was ${quote(call.toolName)}, and this run has no such function`);
    this.#running = call;
    const report = await (this.idle = within.run(call, invoke, tool, call, this.signal));
    this.#running = undefined;
    const succeeded = report.outcome === "CALL_OUTCOME_OK";
    // Being stopped is no failure of the step. The node sees an interruption.
    if (!succeeded) this.signal.throwIfAborted();
    if (!call.undo) this.latest = { step: call.stepId, output: report.outputJson };
    else if (succeeded) this.failedUndos.delete(call.key);
    else this.failedUndos.set(call.key, performance.now());
    return report;
  }

  async #deliver({ id, ...report }: CallReport): Promise<void> {
    for (;;) {
      try {
        await this.#node.send("ReportCall", { ...this.#names, id, ...report }, { signal: this.#parted.signal });
        return;
      } catch (error) {
        if (hasCode(error, "invalid_argument") && report.outputJson) report = lostOutput(error.message);
        else if (hasCode(error, "resource_exhausted")) await sleep(longestPauseMs);
        else throw error;
      }
    }
  }
}
