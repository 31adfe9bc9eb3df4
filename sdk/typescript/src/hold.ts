/** The hold: this process's right to run one transaction's functions. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Begun, Call } from "./api.ts";
import { AgentTxError, asError, changed, hasCode, NodeError, quote } from "./errors.ts";
import { invoke, type Report } from "./invoke.ts";
import type { Node } from "./node.ts";
import { longPollMs, partingMs, Runner } from "./runner.ts";
import type { Tool } from "./tool.ts";

const within = new AsyncLocalStorage<Call>();

/** Keeps the hold, and runs the calls that the node hands out. */
export class Hold {
  readonly tools = new Map<string, Tool>();
  /** By the call's key, the time of each undo whose latest try failed. */
  readonly failedUndos = new Map<string, number>();
  /** The latest step that a function completed, and its output. */
  latest: { step?: number; output?: string } = {};

  readonly #node: Node;
  readonly #names: { transactionId: string; holder: string };
  readonly #runner: Runner;
  /** The functions that are at work. */
  readonly #running = new Map<Call, Promise<Report>>();
  readonly #stop = new AbortController();
  /** Aborts when this process waits for no more calls. */
  readonly #leaving = new AbortController();
  readonly #parted = new AbortController();
  readonly #released = new AbortController();
  #kept?: Promise<unknown>;
  #server?: Promise<void>;
  #releasing?: Promise<void>;
  #asked = false;
  #isTurn = false;
  /** The node has no more calls to hand out. */
  #over = false;

  constructor(node: Node, transactionId: string) {
    this.#node = node;
    this.#names = { transactionId, holder: randomUUID() };
    this.#runner = new Runner(node, {
      names: this.#names,
      run: (call) => this.#run(call),
      resends: (error) => hasCode(error, "resource_exhausted"),
      fail: this.#end,
      parted: this.#parted.signal,
    });
    // Each look-up that runs alongside listens to them.
    setMaxListeners(0, this.#stop.signal, this.#parted.signal);
  }

  /** Aborts, with an Error for its reason, when the functions must stop. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** The code that asks is one of this transaction's functions, and the node is waiting for it. */
  get isInFunction(): boolean {
    const call = within.getStore();
    return call !== undefined && this.#running.has(call);
  }

  /** A function is at work. */
  get isBusy(): boolean {
    return this.#running.size > 0;
  }

  /** Settles when the functions that are at work have ended. */
  get idle(): Promise<unknown> {
    return Promise.all(this.#running.values());
  }

  /** Begins or resumes the transaction, and waits for any other holder to let go. Returns true if it is new. */
  async begin(request: object, signal?: AbortSignal): Promise<boolean> {
    const { held: isNew = false } = await this.#node.send(
      "BeginTransaction",
      { ...this.#names, ...request },
      { signal },
    );
    this.#asked = true;
    const poll = { ...this.#names, waitMs: longPollMs };
    if (!isNew) while (!(await this.#node.send("HoldTransaction", poll, { signal })).held);
    await this.#keep();
    return isNew;
  }

  /** Like begin, for a request with a waitMs: the node does the waiting. */
  async beginTurn(request: object, signal?: AbortSignal): Promise<Begun> {
    const begun = await this.#node.send("BeginTransaction", { ...this.#names, ...request }, { signal });
    this.#asked = this.#isTurn = true;
    await this.#keep();
    return begun;
  }

  #keep(): Promise<void> {
    return new Promise((sent) => {
      const keep = this.#node.send("KeepHold", this.#names, { signal: this.#released.signal, onSent: sent });
      this.#kept = keep.then(() => (this.#over = true), this.#end).finally(sent);
    });
  }

  /** Starts asking the node for calls, unless that has started. */
  serve(): void {
    if (this.#kept) this.#server ??= this.#serve().catch(this.#end);
  }

  stop(reason: unknown): void {
    this.#stop.abort(asError(reason));
    this.#leaving.abort();
  }

  /** Releases, but first sees out any call that the node has handed over, or it would be in doubt. */
  async leave(): Promise<void> {
    this.#leaving.abort();
    await this.#server;
    await this.release();
  }

  /** Stops, waits for the functions that are running, and lets go. */
  release(): Promise<void> {
    return (this.#releasing ??= this.#release());
  }

  async #release(): Promise<void> {
    this.stop(new AgentTxError("the transaction was closed in this process"));
    await this.idle;
    // A report outlasts an interrupt by a moment, so that a function that finished is not left in doubt.
    const timer = setTimeout(() => this.#parted.abort(), partingMs);
    await this.#server;
    if (!this.#over) await this.#runner.finish();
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
    const { signal } = this.#leaving;
    try {
      while (!this.#over) await this.#runner.next({}, signal);
    } catch (error) {
      if (error !== signal.reason) throw error;
    }
    // A call comes again if its reply was cut off.
    while (!this.#over && !this.signal.aborted && (await this.#runDue()));
  }

  /** Runs a call that is due, and returns whether there was one. A node that is out of reach has none. */
  async #runDue(): Promise<boolean> {
    const signal = AbortSignal.timeout(partingMs);
    try {
      return await this.#runner.next({ waitMs: 0 }, signal);
    } catch (error) {
      if (error !== signal.reason) throw error;
      return false;
    }
  }

  async #run(call: Call): Promise<Report> {
    this.signal.throwIfAborted();
    const tool = this.tools.get(call.toolName);
    // Only a saga's own step comes to a turn that lacks it. To stop would leave it in doubt.
    if (!tool && this.#isTurn && !call.undo)
      return { outcome: "CALL_OUTCOME_REFUSED", error: `${quote(call.toolName)} is a saga's step: run the saga again` };
    if (!tool) throw changed(`step ${call.stepId ?? 0} was ${quote(call.toolName)}, and this run has no such function`);
    const running = within.run(call, invoke, tool, call, this.signal);
    this.#running.set(call, running);
    const report = await running;
    this.#running.delete(call);
    const succeeded = report.outcome === "CALL_OUTCOME_OK";
    // Being stopped is no failure of the step. The node sees an interruption.
    if (!succeeded) this.signal.throwIfAborted();
    // A look-up that runs ahead may never become the step whose number it has.
    if (!call.undo) this.latest = call.alongside ? {} : { step: call.stepId, output: report.outputJson };
    else if (succeeded) this.failedUndos.delete(call.key);
    else this.failedUndos.set(call.key, performance.now());
    return report;
  }
}
