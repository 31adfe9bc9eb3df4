/** A transaction whose steps an agent chooses. */

import { randomUUID } from "node:crypto";
import { type Answer, answerFrom, type ToolCall } from "./answer.js";
import type { StepReply } from "./api.js";
import { AgentTxError, asError, hasCode, NodeError, StepError } from "./errors.js";
import { clip, parse, type Stored, stringify } from "./json.js";
import type { Node } from "./node.js";
import { type BeginOptions, Session } from "./session.js";
import type { Arguments, Tool, ToolInfo } from "./tool.js";

const behindRewind = "an earlier call failed, and the transaction went back. Read that call's answer first.";

/** Sets up a transaction. */
export interface TransactionOptions extends BeginOptions {
  /** The caller's own id. An open transaction with this id is resumed. */
  id?: string;
}

/** Changes how one call runs. */
export interface CallOptions {
  /** With "report", a failure is just an answer, and no other step is undone. */
  onFailure?: "rewind" | "report";
  /** If this call succeeds, run again the calls that the last jump or backtrack undid. */
  replay?: boolean;
  /** The agent's own words, stored with the step. */
  reasoning?: string;
}

/** An open transaction. Calls that are made at once run in the order in which they were made. */
export class Transaction {
  readonly id: string;
  /** After the commit, the staged effects that are still to be delivered, or are parked. */
  undelivered: string[] = [];

  readonly #session: Session;
  readonly #signal?: AbortSignal;
  #queue: Promise<unknown> = Promise.resolve();
  #rewinds = 0;
  #open = true;

  private constructor(session: Session, signal?: AbortSignal) {
    this.id = session.id;
    this.#session = session;
    this.#signal = signal;
  }

  /** @internal */
  static async run<Result>(
    node: Node,
    body: (tx: Transaction) => Result,
    options: TransactionOptions,
  ): Promise<Awaited<Result>> {
    const session = new Session(node, options.id ?? randomUUID(), options);
    try {
      if (options.tools?.length) await session.beginHolding(options.signal);
      else await session.begin(options.signal);
      session.hold.serve();
      return await new Transaction(session, options.signal).#block(body);
    } finally {
      await session.hold.release();
    }
  }

  /** Lists the node's tools and this transaction's functions. */
  async tools(): Promise<ToolInfo[]> {
    const { tools = [] } = await this.#session.send("ListTools", {}, { signal: this.#signal });
    return tools.map(({ name, description = "", inputSchemaJson = '{"type":"object"}' }) => {
      return { name, description, schema: parse(inputSchemaJson) as Record<string, unknown> };
    });
  }

  /**
   * Runs a tool as the next step, and returns its output.
   *
   * @throws {StepError} if it fails. The node may then have undone earlier steps too: the error's answer says which.
   */
  call<Args, Result>(tool: Tool<Args, Result>, args?: Args, options?: CallOptions): Promise<Stored<Awaited<Result>>>;
  call(tool: string, args?: Arguments, options?: CallOptions): Promise<unknown>;
  async call(tool: string | Tool, args?: unknown, options: CallOptions = {}): Promise<unknown> {
    const call = { id: randomUUID(), tool: typeof tool === "string" ? tool : tool.name, arguments: args };
    const reply = await this.#execute(call, options);
    const answer = answerFrom(call.id, reply);
    if (!answer.ok) throw new StepError(call.tool, reply.error, reply.cleanHint, reply.errorCategory, answer);
    return answer.output;
  }

  /**
   * Runs a model's tool call. A failure is an answer too. The same id again runs nothing, and gets the same.
   * Of parallel calls, those behind a failure that went back are not run, and say so.
   */
  async answer(call: ToolCall, options: CallOptions = {}): Promise<Answer> {
    if (!call.id) throw new TypeError("the call's id is empty: use call() for one that has none");
    try {
      return answerFrom(call.id, await this.#execute(call, options));
    } catch (error) {
      if (this.#session.hold.signal.aborted || !hasCode(error, "failed_precondition", "invalid_argument")) throw error;
      return answerFrom(call.id, { message: `This call was not run: ${error.message}` });
    }
  }

  /** Undoes everything and ends the transaction, or undoes toStep and later steps and stays open. */
  async rollback({ reason = "", toStep }: { reason?: string; toStep?: number } = {}): Promise<void> {
    if (toStep !== undefined && !(toStep >= 1))
      throw new RangeError("steps count from 1: leave toStep out to end the transaction");
    await this.#inTurn(async () => {
      await this.#session.rollback(reason, toStep);
      this.#open = toStep !== undefined;
    });
  }

  async #block<Result>(body: (tx: Transaction) => Result): Promise<Awaited<Result>> {
    try {
      const result = await body(this);
      await this.#commit();
      return result;
    } catch (error) {
      try {
        if (this.#open) await this.rollback({ reason: asError(error).message });
      } catch (failure) {
        // Code that handles the first error would take everything to be undone.
        throw failure === error ? error : Object.assign(asError(failure), { cause: error });
      }
      throw error;
    }
  }

  #commit(): Promise<void> {
    const rewinds = this.#rewinds;
    return this.#inTurn(async () => {
      if (!this.#open) return;
      if (rewinds !== this.#rewinds) throw new AgentTxError("a call failed after the block had ended: await each call");
      if (this.#session.hold.tools.size > 0) await this.#session.settleForCommit();
      this.#signal?.throwIfAborted();
      this.undelivered = (await this.#session.ask("CommitTransaction", {})).dispatchErrors ?? [];
      this.#open = false;
    });
  }

  /** Runs a call, unless the transaction has gone back since it was made. */
  #execute(
    { id, tool, arguments: args = {} }: ToolCall,
    { onFailure, replay, reasoning = "" }: CallOptions,
  ): Promise<StepReply> {
    const rewinds = this.#rewinds;
    const text = typeof args === "string" ? args : stringify(args);
    return this.#inTurn(async () => {
      this.#signal?.throwIfAborted();
      if (rewinds !== this.#rewinds) throw new NodeError(behindRewind, "failed_precondition");
      const reply = await this.#session.execute(
        { callId: id, toolName: clip(tool), onFailure, replay, rawContext: clip(reasoning) },
        text,
      );
      if (reply.strategy && reply.strategy !== "ROLLBACK_STRATEGY_NONE") this.#rewinds++;
      return reply;
    });
  }

  /** Calls queue here, so that their order does not depend on the network. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    if (this.#session.hold.isInFunction)
      throw new AgentTxError("a do or an undo cannot use the transaction that is waiting for it");
    const turn = this.#queue.then(work);
    this.#queue = turn.catch(() => undefined);
    return turn;
  }
}
