/** One request's share of a transaction that outlives it. */

import type { Decision } from "./decision.ts";
import { UndeliveredError } from "./errors.ts";
import type { Node } from "./node.ts";
import { type BeginOptions, Session } from "./session.ts";
import { Transaction } from "./transaction.ts";

/** Sets up a turn. */
export interface OpenOptions extends Omit<BeginOptions, "tools"> {
  /** How long to wait for another process to detach. By default 30,000. */
  waitMs?: number;
  /** Aborting it ends the wait, and refuses later calls and the commit. It undoes nothing. */
  signal?: AbortSignal;
}

/** Bounds the wait for a decision. */
export interface WaitOptions {
  /** By default there is no limit. */
  timeoutMs?: number;
  /** Aborting it ends the wait within a second. The request stands. */
  signal?: AbortSignal;
}

/** A transaction that this process holds until it commits, rolls back or detaches. No error undoes anything. */
export class Turn extends Transaction {
  /** The transaction was open already. */
  readonly resumed: boolean;
  readonly #session: Session;
  readonly #signal?: AbortSignal;

  private constructor(session: Session, resumed: boolean, signal?: AbortSignal) {
    super(session, signal);
    this.#session = session;
    this.#signal = signal;
    this.resumed = resumed;
  }

  /** @internal */
  static async open(node: Node, id: string, options: OpenOptions & BeginOptions): Promise<Turn> {
    const { waitMs = 30_000, policy, signal } = options;
    if (!(waitMs >= 0)) throw new RangeError(`waitMs must be 0 or more, and is ${waitMs}`);
    const session = new Session(node, id, {
      ...options,
      policy: { ...policy, idleTimeoutSecs: policy?.idleTimeoutSecs ?? 0 },
    });
    const { resumed = false } = await session.beginTurn(Math.ceil(Math.min(waitMs, 2 ** 32 - 1)), signal);
    session.hold.serve();
    return new Turn(session, resumed, signal);
  }

  /**
   * Commits the steps that stand, from every turn. If the node refuses, nothing is undone and the turn goes on.
   *
   * @throws {ConflictError} if another transaction has changed what a step used.
   * @throws {AwaitingApproval} if a person must decide first: see waitForDecision.
   * @throws {UndeliveredError} if it is committed, and some staged effects have not left.
   */
  async commit(): Promise<void> {
    try {
      await this.commitSteps({ keepWork: true });
    } finally {
      if (this.ended) await this.detach();
    }
  }

  /**
   * Waits for what comes of a commit that awaits approval, and runs the approved calls of this turn's functions.
   *
   * @throws {AwaitingApproval} after timeoutMs. The request stands.
   * @throws {UndeliveredError} if it is committed, and some staged effects have not left. Its result is the decision.
   */
  async waitForDecision({ timeoutMs = Infinity, signal }: WaitOptions = {}): Promise<Decision> {
    if (!(timeoutMs >= 0)) throw new RangeError(`timeoutMs must be 0 or more, and is ${timeoutMs}`);
    await this.enqueue(() => Promise.resolve()); // A commit may still be on its way.
    try {
      const decision = await this.#session.decision(timeoutMs, signal, this.#signal);
      this.ended = decision.committed || decision.outcome === "ended";
      return decision;
    } catch (error) {
      this.ended ||= error instanceof UndeliveredError;
      throw error;
    } finally {
      if (this.ended) await this.detach();
    }
  }

  override async rollback(options?: Parameters<Transaction["rollback"]>[0]): Promise<void> {
    await super.rollback(options);
    if (this.ended) await this.detach();
  }

  /** Waits for the calls that were made, and lets go. A transaction that has not ended stays open. */
  async detach(): Promise<void> {
    await this.enqueue(() => this.#session.hold.leave());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.detach();
  }
}
