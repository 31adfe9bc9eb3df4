/** Takes calls from the node, runs each once, and reports it. A hold and a server each have a runner. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "./api.ts";
import { hasCode } from "./errors.ts";
import { lostOutput, type Report } from "./invoke.ts";
import { longestPauseMs, type Node } from "./node.ts";

export const longPollMs = 25_000;
/** For how long a process that stops still tries to tell the node something. */
export const partingMs = 2000;
/** The largest report that goes with a NextCall. The node never refuses one so small. */
const maxRidingBytes = 32 * 1024;
/** Bounds the reports that are remembered. With the least size, it bounds their number too. */
const maxRememberedBytes = 16 * 2 ** 20;
const leastRememberedBytes = 4096;

type CallReport = Report & { id: string };

interface Owner {
  /** Sent with each request. */
  names: { holder: string; transactionId?: string };
  run(call: Call): Promise<Report>;
  /** Says whether a report that met this error is sent again. */
  resends(error: unknown): boolean;
  /** Takes the error of a call that ran alongside, or of its report. */
  fail(error: unknown): void;
  /** Gives up the reports that are on their way. */
  parted?: AbortSignal;
}

export class Runner {
  readonly #node: Node;
  readonly #owner: Owner;
  /** The calls that were started alongside, until their reports are taken. */
  readonly #running = new Map<string, Promise<unknown>>();
  /** The latest reports. A call comes again if the node has lost its report, and must not run again. */
  readonly #remembered = new Map<string, { report: CallReport; bytes: number }>();
  #rememberedBytes = 0;
  /** A report that is to go with the next request. */
  #riding?: CallReport;

  constructor(node: Node, owner: Owner) {
    this.#node = node;
    this.#owner = owner;
  }

  get isBusy(): boolean {
    return this.#running.size > 0;
  }

  /** Waits for one call, and returns whether it came. It runs that to its end or, if the node says so, only starts it. */
  async next(request: object, signal?: AbortSignal): Promise<boolean> {
    const { call } = await this.#node.send(
      "NextCall",
      {
        ...this.#owner.names,
        waitMs: longPollMs,
        ...request,
        running: [...this.#running.keys()],
        report: this.#riding,
      },
      { signal },
    );
    this.#riding = undefined;
    if (!call || this.#running.has(call.id)) return false;
    if (call.alongside) {
      this.#start(call);
      return true;
    }
    const isRepeat = this.#remembered.has(call.id);
    const { report, bytes } = await this.#runOnce(call);
    if (!isRepeat && bytes <= maxRidingBytes) this.#riding = report;
    else await this.#deliver(report);
    return true;
  }

  /** Sends the reports that are left, once no more calls are taken. Nobody would hear of a failure. */
  async finish(): Promise<void> {
    await Promise.allSettled([this.#riding && this.#deliver(this.#riding), ...this.#running.values()]);
  }

  #start(call: Call): void {
    const reported = this.#runOnce(call)
      .then(({ report }) => this.#deliver(report))
      .catch((error: unknown) => this.#owner.fail(error))
      .finally(() => this.#running.delete(call.id));
    this.#running.set(call.id, reported);
  }

  async #runOnce(call: Call): Promise<{ report: CallReport; bytes: number }> {
    const earlier = this.#remembered.get(call.id);
    if (earlier) return earlier;
    const report = { id: call.id, ...(await this.#owner.run(call)) };
    const bytes = Math.max(Buffer.byteLength(JSON.stringify(report)), leastRememberedBytes);
    // A call that runs alone follows the storing of all before it.
    this.#forgetDownTo(call.alongside ? maxRememberedBytes - bytes : 0);
    this.#remembered.set(call.id, { report, bytes });
    this.#rememberedBytes += bytes;
    return { report, bytes };
  }

  #forgetDownTo(limit: number): void {
    for (const [id, { bytes }] of this.#remembered) {
      if (this.#rememberedBytes <= limit) return;
      this.#remembered.delete(id);
      this.#rememberedBytes -= bytes;
    }
  }

  async #deliver({ id, ...report }: CallReport): Promise<void> {
    for (;;) {
      try {
        await this.#node.send("ReportCall", { ...this.#owner.names, id, ...report }, { signal: this.#owner.parted });
        return;
      } catch (error) {
        if (hasCode(error, "invalid_argument") && report.outputJson) report = lostOutput(error.message);
        else if (this.#owner.resends(error)) await sleep(longestPauseMs);
        else throw error;
      }
    }
  }
}
