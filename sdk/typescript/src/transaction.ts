/** A transaction whose steps an agent chooses. */

import { randomUUID } from "node:crypto";
import { type Answer, answerFrom, type ToolCall } from "./answer.js";
import type { StepReply } from "./api.js";
import { AgentTxError, asError, hasCode, NodeError, StepError, UndeliveredError } from "./errors.js";
import { clip, parse, type Stored, stringify } from "./json.js";
import type { Node } from "./node.js";
import type { WithRefs } from "./ref.js";
import { type BeginOptions, Session, type StepRequest } from "./session.js";
import type { Arguments, Tool, ToolInfo } from "./tool.js";

const behindRewind = "an earlier call took steps back or was refused. Read that call's answer first.";

/** Sets up a transaction. */
export interface TransactionOptions extends BeginOptions {
  /** The caller's own id. An open transaction with this id is resumed. */
  id?: string;
}

/** Changes how one call runs. */
export interface CallOptions {
  /** With "report", a failure is just an answer, and no other step is undone. */
  onFailure?: "rewind" | "report";
  /** Undo this step and the later ones, run in its place, and replay the rest, a failed call too. */
  replaces?: number;
  /** Where a replayed call has an old value typed in, put in the new one instead of stopping there. */
  updateCopies?: boolean;
  /** With false, `${steps.1.id}` in a string is a reference. By default only a ref() is one. */
  literal?: boolean;
  /** If this call succeeds, run again the calls that the last jump or backtrack undid. */
  replay?: boolean;
  /** The agent's own words, stored with the step. */
  reasoning?: string;
}

/** An open transaction. Calls that are made at once run in the order in which they were made. */
export class Transaction {
  readonly id: string;

  readonly #session: Session;
  readonly #signal?: AbortSignal;
  #queue: Promise<unknown> = Promise.resolve();
  #rewinds = 0;
  #failures = 0;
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
      if (session.hold.tools.size > 0) await session.beginHolding(options.signal);
      else await session.begin(options.signal);
      session.hold.serve();
      return await new Transaction(session, options.signal).#block(body);
    } finally {
      await session.hold.release();
    }
  }

  /** Lists what a model may call, and redo_step, under names that models' APIs accept. */
  async tools(): Promise<ToolInfo[]> {
    const { tools = [] } = await this.#session.send("ListTools", { forModel: true }, { signal: this.#signal });
    return tools.map(({ name, description = "", inputSchemaJson = '{"type":"object"}' }) => {
      return { name, description, schema: parse(inputSchemaJson) as Record<string, unknown> };
    });
  }

  /**
   * Runs a tool as the next step, and returns its output.
   *
   * @throws {StepError} if it fails. Its answer says which step is the cause, and whether any were undone.
   */
  call<Args, Result>(
    tool: Tool<Args, Result>,
    args?: WithRefs<Args>,
    options?: CallOptions,
  ): Promise<Stored<Awaited<Result>>>;
  call(tool: string, args?: Arguments, options?: CallOptions): Promise<unknown>;
  async call(tool: string | Tool, args?: unknown, options: CallOptions = {}): Promise<unknown> {
    const toolName = typeof tool === "string" ? tool : tool.name;
    const reply = await this.#execute({ toolName }, args, options);
    const answer = answerFrom("", reply);
    if (!answer.ok) throw new StepError(toolName, reply.error, reply.cleanHint, reply.errorCategory, answer);
    return answer.output;
  }

  /**
   * Runs a model's tool call. A failure is an answer too. A write that stands under the same id, tool and arguments
   * is not run again. Of parallel calls, those behind one that took steps back are not run, and say so.
   */
  async answer(call: ToolCall, options: CallOptions = {}): Promise<Answer> {
    const id = call.id ?? "";
    try {
      return answerFrom(
        id,
        await this.#execute({ toolName: call.tool, modelCallId: clip(id) }, call.arguments, options),
      );
    } catch (error) {
      if (this.#session.hold.signal.aborted || !hasCode(error, "failed_precondition", "invalid_argument")) throw error;
      return answerFrom(id, { message: `This call was not run: ${error.message}` });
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
      await this.#commit(result);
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

  #commit(result: unknown): Promise<void> {
    const failures = this.#failures;
    return this.#inTurn(async () => {
      if (!this.#open) return;
      if (failures !== this.#failures)
        throw new AgentTxError("a call failed after the block had ended: await each call");
      if (this.#session.hold.tools.size > 0) await this.#session.settleForCommit();
      this.#signal?.throwIfAborted();
      const { dispatchErrors } = await this.#session.ask("CommitTransaction", { careful: true });
      this.#open = false;
      if (dispatchErrors) throw new UndeliveredError(this.id, dispatchErrors, result);
    });
  }

  /** Runs a call, unless the transaction has gone back since it was made. */
  #execute(
    { toolName, modelCallId }: Pick<StepRequest, "toolName" | "modelCallId">,
    args: unknown,
    { onFailure, replaces, updateCopies, literal, replay, reasoning = "" }: CallOptions,
  ): Promise<StepReply> {
    const rewinds = this.#rewinds;
    const text = typeof args === "string" ? args : stringify(args ?? {});
    const request: StepRequest = {
      callId: randomUUID(), // Makes it safe to send again. A model's own id may name several calls.
      modelCallId,
      toolName: clip(toolName),
      careful: true,
      onFailure,
      replaces,
      updateCopies,
      literal,
      replay,
      rawContext: clip(reasoning),
    };
    return this.#inTurn(async () => {
      this.#signal?.throwIfAborted();
      if (rewinds !== this.#rewinds) throw new NodeError(behindRewind, "failed_precondition");
      const reply = await this.#session.execute(request, text).catch((error: unknown) => {
        // A second redo_step behind a refused one would accept an offer that the model has not read.
        if (hasCode(error, "failed_precondition")) this.#rewinds++;
        throw error;
      });
      if (tookStepsBack(reply)) this.#rewinds++;
      if (reply.status !== "STEP_STATUS_SUCCESS") this.#failures++;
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

function tookStepsBack({ strategy = "ROLLBACK_STRATEGY_NONE", undone, replayStopped }: StepReply): boolean {
  return strategy !== "ROLLBACK_STRATEGY_NONE" || Boolean(undone ?? replayStopped);
}
