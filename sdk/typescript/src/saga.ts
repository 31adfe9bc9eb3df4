/** One run of a saga. */

import type { StepRecord, Story } from "./api.ts";
import { awaitsApproval, isApproved, isUndone } from "./decision.ts";
import {
  AgentTxError,
  asError,
  AwaitingApproval,
  changed,
  command,
  describeDelivery,
  hasCode,
  NodeError,
  quote,
  refusedByNode,
  RolledBack,
  StepError,
  Suspended,
  UndeliveredError,
} from "./errors.ts";
import { Held } from "./held.ts";
import { parse } from "./json.ts";
import type { Node } from "./node.ts";
import type { OutputOf } from "./result.ts";
import { type BeginOptions, blocks, Session, type StepRequest, withArguments } from "./session.ts";
import { type Action, type Arguments, Tool } from "./tool.ts";

/** Allows for a step that was queued behind a dead holder's call, and then for the undo of that call. */
const maxRefusals = 3;

/** Halts a saga's code when its transaction is being undone. */
const undoing = new AgentTxError("it is being undone");

/** One run of a saga's code. It takes one step at a time. */
export class Saga {
  readonly id: string;

  readonly #session: Session;
  readonly #names = new Set<string>();
  /** Once set, it decides the run, whatever the code does. */
  #halted?: Error;
  #stepping?: Promise<unknown>;
  /** The steps of earlier runs that the code has yet to reach, last first. */
  #stored: StepRecord[] = [];
  /** A failed step does not use up a number. */
  #next = 1;
  /** It was being undone when this run began, or was rejected. */
  #undoing = false;
  /** For that rollback. */
  #reason = "resumed";
  /** A step that an earlier run began may still wait for this one. */
  #unfinished = false;

  private constructor(session: Session) {
    this.id = session.id;
    this.#session = session;
  }

  /** @internal */
  static async run<Result>(
    node: Node,
    id: string,
    body: (tx: Saga) => Result,
    options: BeginOptions,
  ): Promise<Awaited<Result> | undefined> {
    const { signal, policy } = options;
    const session = new Session(node, id, {
      ...options,
      policy: { ...policy, idleTimeoutSecs: policy?.idleTimeoutSecs ?? 0, onFailure: "report" },
    });
    const interrupt = () => session.hold.stop(signal?.reason);
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    try {
      return await new Saga(session).#run(body);
    } finally {
      signal?.removeEventListener("abort", interrupt);
      await session.hold.release();
    }
  }

  /** Aborts when this run is interrupted, or has lost the hold or the node. */
  get signal(): AbortSignal {
    return this.#session.hold.signal;
  }

  /**
   * Runs action.do once, under a name that is unique in the saga, and returns its stored result.
   * If the step is held for approval, it returns a Held, in every run.
   *
   * @throws {StepError} if it fails, which the code may handle.
   * @throws {Suspended} if this run is over. Every later step throws that too, and nothing is committed.
   */
  step<Result>(name: string, action: Action<Result>): Promise<OutputOf<Result>> {
    return this.#guard(name, async () => {
      const { tools } = this.#session.hold;
      if (tools.has(name)) throw new AgentTxError(`step ${quote(name)} has the name of a tool`);
      const tool = toolOf(name, action);
      tools.set(name, tool);
      const output = await this.#output({ callId: name, toolName: name, tool: tool.declaration });
      if (action.readOnly) tools.delete(name); // It will not be asked for again, and may hold on to much.
      return output as OutputOf<Result>;
    });
  }

  /** Like step, for a tool of the node or one given to run. literal is as for a transaction's call. */
  call(name: string, tool: string, args?: Arguments, { literal }: { literal?: boolean } = {}): Promise<unknown> {
    return this.#guard(name, () => this.#output({ callId: name, toolName: tool, literal }, args));
  }

  /** Surrounds a step. Whatever is not its own failure ends this run. */
  async #guard<T>(name: string, step: () => Promise<T>): Promise<T> {
    try {
      this.#throwIfHalted();
      if (this.#stepping)
        throw new AgentTxError(`step ${quote(name)} began during another step: a saga takes one at a time`);
      if (!name) throw new AgentTxError("a step needs a name");
      if (this.#names.has(name))
        throw new AgentTxError(`the step name ${quote(name)} is used twice: in a loop, put the item's id in the name`);
      this.#names.add(name);
      return await (this.#stepping = step().finally(() => (this.#stepping = undefined)));
    } catch (error) {
      if (error instanceof StepError) throw error;
      throw this.#suspended((this.#halted ??= asError(error)));
    }
  }

  #throwIfHalted(): void {
    if (this.#halted) throw this.#halted;
    this.signal.throwIfAborted();
  }

  async #output(request: StepRequest, args?: Arguments): Promise<unknown> {
    const stored = this.#stored.pop();
    if (!stored && this.#undoing) throw undoing;
    const output = stored ? this.#recall(stored, request) : await this.#execute(request, args);
    return output instanceof Held ? output : parse(output ?? "null");
  }

  /** Returns what a step of an earlier run returned. */
  #recall(stored: StepRecord, { callId, toolName }: StepRequest): string | Held | undefined {
    const name = quote(callId);
    if (stored.callId !== callId) throw changed(`step ${stored.stepId} was ${quote(stored.callId)} and is now ${name}`);
    if (stored.toolName !== toolName)
      throw changed(`step ${name} called ${quote(stored.toolName)} and now calls ${quote(toolName)}`);
    if (stored.failure) throw new StepError(callId, stored.failure.error, stored.failure.hint, stored.failure.category);
    if (!["COMPLETED", "HELD", "APPROVED"].includes(stored.state) && !this.#undoing) {
      throw new AgentTxError(
        `another caller has undone step ${name}: undo the rest with ${command("rollback", this.id)}`,
      );
    }
    this.#next = stored.stepId + 1;
    return stored.held ? new Held(stored.stepId) : stored.outputJson;
  }

  async #execute(request: StepRequest, args?: Arguments): Promise<string | Held | undefined> {
    this.#unfinished = false;
    for (let refusals = 0; ;) {
      // With its number, the node refuses the step if another has taken its place.
      const reply = await this.#session
        .execute(withArguments({ ...request, stepId: this.#next, onFailure: "report" }, args))
        .catch(async (error: unknown) => {
          if (!hasCode(error, "failed_precondition") || ++refusals > maxRefusals) throw error;
          await this.#session.settle(blocks);
        });
      await this.#session.hold.idle; // A function that is over its time may still be at work.
      if (reply?.status === "STEP_STATUS_SUCCESS") {
        this.#next = reply.nextStepId ?? 0;
        return reply.held ? new Held(reply.stepId ?? 0) : reply.outputJson;
      }
      // An interrupted reply is that of a holder that died. The step is still to run.
      if (reply && !reply.interrupted)
        throw new StepError(request.callId, reply.error, reply.cleanHint, reply.errorCategory);
    }
  }

  async #run<Result>(body: (tx: Saga) => Result): Promise<Awaited<Result> | undefined> {
    try {
      if (!(await this.#session.beginHolding(this.signal))) await this.#readEarlierRuns();
    } catch (error) {
      await this.#verdict(error);
      return undefined;
    }
    let result: Awaited<Result> | undefined;
    let escaped: Error | undefined;
    try {
      result = await body(this);
    } catch (error) {
      escaped = asError(error);
    }
    if (this.#stepping) {
      this.#halted ??= new AgentTxError("the code ended during a step: await each step");
      await this.#stepping.catch(() => undefined); // Cutting it short would leave it in doubt.
    }
    let effects: string[] | undefined;
    try {
      effects = await this.#commit(result, escaped);
    } catch (error) {
      if (error instanceof AwaitingApproval && error.transactionId === this.id)
        throw escaped ? Object.assign(error, { cause: escaped }) : error;
      if (error === undoing) await this.#undo(this.#undoing ? undefined : escaped);
      // Someone else may have asked for a rollback, which needs this run's undos.
      else if (refusedByNode(error) && (await this.#session.begin().catch(() => undefined))?.ending) await this.#undo();
      else await this.#verdict(error, result);
    }
    if (effects) throw new UndeliveredError(this.id, effects, result);
    return result;
  }

  async #readEarlierRuns(): Promise<void> {
    const replies = new Map<unknown, StepRecord>();
    for (const step of await this.#session.steps()) {
      const name = step.callId ?? step.sequence;
      // A crash is never a step's stored reply, and nor is the run of a step that was held.
      if (!step.failure?.interrupted && !replies.has(name)) replies.set(name, step);
    }
    this.#stored = [...replies.values()].reverse();
    // Asked after the steps, so that one that is undone among them is not taken to stand.
    const { ending = false, status } = await this.#session.begin(this.signal);
    this.#undoing = ending;
    this.#unfinished = status === "EXECUTING";
    this.#undoIfRejected(await this.#session.send("InspectTransaction", { pageSize: 1 }));
  }

  /** Fixed code cannot act on a person's reason, and must not commit without the steps that were dropped. */
  #undoIfRejected({ approval }: Story): boolean {
    if (approval?.event !== "REJECTED") return false;
    this.#reason = `a person rejected it: ${approval.reason}`;
    return (this.#undoing = true);
  }

  /** Commits and returns any effects that have not left, or throws why not. */
  async #commit(result: unknown, escaped?: Error): Promise<string[] | undefined> {
    this.#throwIfHalted();
    if (this.#undoing) throw undoing;
    if (escaped instanceof Suspended || escaped instanceof AwaitingApproval) throw escaped;
    if (escaped?.name === "AbortError" || hasCode(escaped, "unavailable")) throw escaped;
    const unreached = this.#stored.at(-1);
    if (unreached) {
      // The undos of the steps that it did not reach are not known.
      const before = `before step ${quote(unreached.callId)} of an earlier run`;
      if (!escaped) throw changed(`it ended ${before}`);
      throw new AgentTxError(`the code failed ${before}, so nothing was undone: ${escaped.message}`, {
        cause: escaped,
      });
    }
    if (escaped) {
      await this.#session.throwIfAwaiting();
      throw undoing;
    }
    if (this.#unfinished && (await this.#session.begin(this.signal)).status === "EXECUTING") {
      // A commit would wait behind that step, and cut short the run that finishes it.
      throw changed(`it ended before step ${this.#next}, which an earlier run began`);
    }
    let state = await this.#session.settleForCommit();
    if (isApproved(state)) {
      // The approved steps are this run's to make. If that ends the saga, the verdict says how.
      await this.#session.decision(Infinity).catch((error: unknown) => {
        if (!(error instanceof UndeliveredError)) throw error;
      });
      state = await this.#session.send("InspectTransaction", { pageSize: 1 });
    }
    if (awaitsApproval(state)) throw new AwaitingApproval(this.id, result);
    if (this.#undoIfRejected(state)) throw undoing;
    if (state.nextStepId !== this.#next) {
      throw new NodeError("another caller has added or undone steps", "failed_precondition");
    }
    return this.#session.commit({}, result);
  }

  /** Rolls back after an error escaped or, without one, goes on with a rollback whose reason is stored. */
  async #undo(escaped?: Error): Promise<void> {
    const failure = await this.#session.rollback(escaped?.message ?? this.#reason).catch(asError);
    if (!escaped) return this.#verdict(failure ?? undoing);
    if (!failure)
      throw new RolledBack(`saga ${quote(this.id)} was rolled back: ${escaped.message}`, { cause: escaped });
    throw new Suspended(
      `saga ${quote(this.id)} is suspended while it is undone after: ${escaped.message}: ${failure.message}`,
      { cause: failure },
    );
  }

  /** Throws what the error that stopped this run means, unless the saga turns out to have committed. */
  async #verdict(error: unknown, result?: unknown): Promise<void> {
    const state = error === undoing || refusedByNode(error) ? await this.#session.state() : undefined;
    // Only a commit makes deliveries.
    if (state?.undelivered) throw new UndeliveredError(this.id, state.undelivered.map(describeDelivery), result);
    if (state?.status === "COMMITTED") return;
    if (!state || !(error === undoing || isUndone(state))) throw this.#suspended(asError(error));
    throw new RolledBack(`saga ${quote(this.id)} was rolled back: ${state.endReason ?? "no reason was given"}`);
  }

  #suspended(cause: Error): Suspended {
    return new Suspended(`saga ${quote(this.id)} is suspended: ${cause.message}`, { cause });
  }
}

function toolOf<Result>(name: string, { do: act, undo, ...options }: Action<Result>): Tool<unknown, Result> {
  if (typeof act !== "function" || !["function", "undefined"].includes(typeof undo)) {
    throw new TypeError(`the do and the undo of step ${quote(name)} must be functions`);
  }
  if (!["boolean", "undefined"].includes(typeof options.approval))
    throw new TypeError(`the approval of step ${quote(name)} must be a boolean, as a step has no arguments`);
  return new Tool<unknown, Result>({
    ...options,
    name,
    do: (_, context) => act(context),
    undo: undo && ((result, _, context) => undo(result, context)),
  });
}
