/** A transaction whose steps an agent chooses. */

import { randomUUID } from "node:crypto";
import { type Answer, answerFrom, type ToolCall } from "./answer.ts";
import type { StepReply } from "./api.ts";
import {
  AgentTxError,
  asError,
  AwaitingApproval,
  ConflictError,
  hasCode,
  NodeError,
  StepError,
  UndeliveredError,
} from "./errors.ts";
import { Held } from "./held.ts";
import { clip, parse, stringify } from "./json.ts";
import type { Node } from "./node.ts";
import { Queue } from "./queue.ts";
import type { WithRefs } from "./ref.ts";
import type { OutputOf } from "./result.ts";
import { type BeginOptions, Session, type StepRequest, withArguments } from "./session.ts";
import type { Arguments, Tool, ToolInfo } from "./tool.ts";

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
  /** If it aborts while the call waits behind others, the call is not run. */
  signal?: AbortSignal;
}

interface CommitOptions {
  /** For an UndeliveredError or an AwaitingApproval to carry. */
  result?: unknown;
  keepWork?: boolean;
  /** It is no error that the code has rolled back. */
  unlessEnded?: boolean;
}

/** An open transaction. Calls that are made at once become steps in the order in which they were made. */
export class Transaction {
  readonly id: string;

  readonly #session: Session;
  readonly #signal?: AbortSignal;
  readonly #queue = new Queue();
  #rewinds = 0;
  #failures = 0;
  /** @internal It was committed or rolled back here. */
  protected ended = false;

  protected constructor(session: Session, signal?: AbortSignal) {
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
      await session.hold.leave();
    }
  }

  /** Lists what a model may call, with redo_step and undo_step, under names that models' APIs accept. */
  async tools(): Promise<ToolInfo[]> {
    const { tools = [] } = await this.#session.send("ListTools", { forModel: true }, { signal: this.#signal });
    return tools.map(({ name, description = "", inputSchemaJson = '{"type":"object"}' }) => {
      return { name, description, schema: parse(inputSchemaJson) as Record<string, unknown> };
    });
  }

  /**
   * Runs a tool as the next step, and returns its output or, if it is held for approval, a Held.
   *
   * @throws {StepError} if it fails. Its answer says which step is the cause, and whether any were undone.
   */
  call<Args, Result>(tool: Tool<Args, Result>, args?: WithRefs<Args>, options?: CallOptions): Promise<OutputOf<Result>>;
  call(tool: string, args?: Arguments, options?: CallOptions): Promise<unknown>;
  async call(tool: string | Tool, args?: unknown, options: CallOptions = {}): Promise<unknown> {
    const toolName = typeof tool === "string" ? tool : tool.name;
    const reply = await this.#execute({ toolName }, args, options);
    const answer = answerFrom("", reply);
    if (!answer.ok) throw new StepError(toolName, reply.error, reply.cleanHint, reply.errorCategory, answer);
    return answer.held ? new Held(answer.step) : answer.output;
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

  /** Answers a model's parallel calls, in their order. Neighbouring look-ups run side by side. */
  answerAll(calls: readonly ToolCall[], options?: CallOptions): Promise<Answer[]> {
    return Promise.all(calls.map((call) => this.answer(call, options)));
  }

  /** Undoes one step and keeps the later ones. The node refuses if it knows that one of them depends on it. */
  async undoStep(step: number, { reason = "" }: { reason?: string } = {}): Promise<void> {
    // To the node, 0 would mean everything.
    if (!Number.isInteger(step) || step < 1) throw new RangeError(`steps count from 1, so there is no step ${step}`);
    await this.enqueue(() => this.#session.undoStep(reason, step));
  }

  /** Undoes everything and ends the transaction, or undoes toStep and later steps and stays open. */
  async rollback({ reason = "", toStep }: { reason?: string; toStep?: number } = {}): Promise<void> {
    if (toStep !== undefined && !(toStep >= 1))
      throw new RangeError("steps count from 1: leave toStep out to end the transaction");
    await this.enqueue(async () => {
      await this.#session.rollback(reason, toStep);
      this.ended = toStep === undefined;
    });
  }

  async #block<Result>(body: (tx: Transaction) => Result): Promise<Awaited<Result>> {
    try {
      const result = await body(this);
      await this.commitSteps({ result, unlessEnded: true });
      return result;
    } catch (error) {
      const keepsWork = error instanceof ConflictError || error instanceof AwaitingApproval;
      if (keepsWork && error.transactionId === this.id) throw error;
      try {
        if (!this.ended) {
          await this.enqueue(() => this.#session.throwIfAwaiting());
          await this.rollback({ reason: asError(error).message });
        }
      } catch (failure) {
        // Code that handles the first error would take everything to be undone.
        throw failure === error ? error : Object.assign(asError(failure), { cause: error });
      }
      throw error;
    }
  }

  /** @internal */
  protected commitSteps({ result, keepWork, unlessEnded }: CommitOptions): Promise<void> {
    const failures = this.#failures;
    return this.enqueue(async () => {
      if (this.ended && unlessEnded) return;
      if (failures !== this.#failures)
        throw new AgentTxError("a call failed while the commit was waiting for it: await each call");
      if (this.#session.hold.tools.size > 0) await this.#session.settleForCommit();
      this.#signal?.throwIfAborted();
      const effects = await this.#session.commit({ careful: true, keepWork }, result);
      this.ended = true;
      if (effects) throw new UndeliveredError(this.id, effects, result);
    });
  }

  /** Runs a call, unless the transaction has gone back since it was made. */
  #execute(
    { toolName, modelCallId }: Pick<StepRequest, "toolName" | "modelCallId">,
    args: unknown,
    { onFailure, replaces, updateCopies, literal, replay, reasoning = "", signal }: CallOptions,
  ): Promise<StepReply> {
    const rewinds = this.#rewinds;
    const text = typeof args === "string" ? args : stringify(args ?? {});
    const fields: StepRequest = {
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
    const request = withArguments(fields, text);
    const send = async () => {
      this.#signal?.throwIfAborted();
      signal?.throwIfAborted();
      if (rewinds !== this.#rewinds) throw new NodeError(behindRewind, "failed_precondition");
      const upcoming = this.#queue.upcoming();
      const reply = await this.#session.execute({ ...request, upcoming }).catch((error: unknown) => {
        // A second redo_step behind a refused one would accept an offer that the model has not read.
        if (hasCode(error, "failed_precondition")) this.#rewinds++;
        throw error;
      });
      if (tookStepsBack(reply)) this.#rewinds++;
      if (reply.status !== "STEP_STATUS_SUCCESS") this.#failures++;
      return reply;
    };
    return this.enqueue(send, request);
  }

  /** @internal */
  protected enqueue<T>(work: () => Promise<T>, step?: StepRequest): Promise<T> {
    if (this.#session.hold.isInFunction)
      throw new AgentTxError("a do or an undo cannot use the transaction that is waiting for it");
    return this.#queue.add(work, step);
  }
}

function tookStepsBack({ strategy = "ROLLBACK_STRATEGY_NONE", undone, replayStopped }: StepReply): boolean {
  return strategy !== "ROLLBACK_STRATEGY_NONE" || Boolean(undone ?? replayStopped);
}
