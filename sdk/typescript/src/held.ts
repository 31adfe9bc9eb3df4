/** What code gets in place of the result of a call that waits for approval. */

import { AgentTxError } from "./errors.ts";

/** Stands for the result of a call that has not run. Code may ignore it, and reading from it throws. */
export class Held {
  /** The step's number, for ref(). */
  readonly step: number;
  constructor(step: number) {
    this.step = step;
    const refuse = (): never => {
      throw new AgentTxError(
        `step ${step} is held until a person approves the commit, and has no result yet: ` +
          `give ref(${step}, ...) to the later writes that need it`,
      );
    };
    // A promise asks its value for then.
    const get = (_: this, name: string | symbol) => (name === "step" ? step : name === "then" ? undefined : refuse());
    return new Proxy(this, { get, has: refuse, ownKeys: refuse });
  }
}
