/** A transaction's requests wait here, so that their order does not depend on the network. */

import { setImmediate } from "node:timers/promises";
import type { StepRequest } from "./session.ts";

const maxUpcoming = 15;
const maxUpcomingBytes = 256 * 1024;

export class Queue {
  readonly #waiting = new Set<{ step?: StepRequest }>();
  #last: Promise<unknown> = Promise.resolve();

  /** Runs work after all that was added before. step is the request that it will send, if it is a call. */
  add<T>(work: () => Promise<T>, step?: StepRequest): Promise<T> {
    const entry = { step };
    // A framework starts parallel calls some promises apart. The first waits for the others to join it.
    const gathered = step && this.#waiting.size === 0 ? setImmediate() : undefined;
    this.#waiting.add(entry);
    const done = Promise.all([this.#last, gathered]).then(() => {
      this.#waiting.delete(entry);
      return work();
    });
    this.#last = done.catch(() => undefined);
    return done;
  }

  /** Returns the calls that are sure to be sent next as they are, for the node to run the look-ups among them. */
  upcoming(): object[] {
    const calls: object[] = [];
    let bytes = 0;
    for (const { step } of this.#waiting) {
      if (!step || step.replaces || step.replay || calls.length === maxUpcoming) break;
      const { callId, toolName, argumentsJson, literal, modelCallId } = step;
      bytes += Buffer.byteLength([toolName, argumentsJson, modelCallId].join(""));
      if (bytes > maxUpcomingBytes) break;
      calls.push({ callId, toolName, argumentsJson, literal, modelCallId });
    }
    return calls;
  }
}
