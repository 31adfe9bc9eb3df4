/** What transactions and sagas share: one transaction, as this process sees it. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ownStep } from "./answer.ts";
import type { Begun, Replies, Residue, StepRecord, StepReply, Story } from "./api.ts";
import { awaitsApproval, type Decision, decisionIn, isApproved, isUndone } from "./decision.ts";
import { AwaitingApproval, BusyError, ConflictError, hasReason, refusedByNode, ResidueError } from "./errors.ts";
import { Hold } from "./hold.ts";
import { clip, stringify } from "./json.ts";
import { firstPauseMs, longestPauseMs, type Node, type SendOptions } from "./node.ts";
import { spell } from "./ref.ts";
import type { Arguments, Tool } from "./tool.ts";

/** For how long to wait for the node to try a failed undo again. */
const quickRetriesMs = 2000;
/** The longest between two looks at a transaction that awaits approval. */
const decisionPauseMs = 1000;
/** For how long the next approved call is waited for, whatever the timeout. */
const nextCallMs = 2000;
const largestPage = 10_000;
const maxReason = 1024;
const omitted = /^\{"omitted_bytes": ?\d+\}$/;

/** Overrides the node's settings for one transaction. */
export interface Policy {
  maxLocalDepth?: number;
  maxGlobalResets?: number;
  replayBudgetFactor?: number;
  idleTimeoutSecs?: number;
  onFailure?: "rewind" | "report";
  /** What a commit conflict does. By default the work is kept after open, and otherwise undone. */
  onConflict?: "keep" | "abort";
  /** The commit waits for a person. */
  approval?: boolean;
}

/** Sets up a transaction or a saga. */
export interface BeginOptions {
  /** Functions that its steps can call, and names of the node's tools. If given, a model can call only these. */
  tools?: readonly (Tool | string)[];
  /** The agent's name, for `agenttx list`. */
  agent?: string;
  /** The caller's own labels. `agenttx list` filters by them, and shows the entry "goal". */
  metadata?: Record<string, string>;
  policy?: Policy;
  /** Aborting it undoes a transaction, and leaves a saga open. */
  signal?: AbortSignal;
}

export interface StepRequest {
  callId: string;
  toolName: string;
  argumentsJson?: string;
  upcoming?: object[];
  stepId?: number;
  tool?: object;
  onFailure?: string;
  modelCallId?: string;
  careful?: boolean;
  replaces?: number;
  updateCopies?: boolean;
  literal?: boolean;
  replay?: boolean;
  rawContext?: string;
}

export class Session {
  readonly hold: Hold;
  readonly #node: Node;
  readonly #begin: object;

  readonly id: string;
  constructor(node: Node, id: string, { tools, agent, metadata, policy }: BeginOptions) {
    if (!id) throw new TypeError("the transaction's id is empty");
    this.#node = node;
    const functions = tools?.filter((tool) => typeof tool !== "string") ?? [];
    const modelTools = tools && { names: tools.map((tool) => (typeof tool === "string" ? tool : tool.name)) };
    this.#begin = { agentId: agent, metadata, policy, tools: functions.map((tool) => tool.declaration), modelTools };
    this.hold = new Hold(node, id);
    for (const tool of functions) this.hold.tools.set(tool.name, tool);
    this.id = id;
  }

  /** Makes a request, and gives it up if this process's functions cannot run. */
  send<Method extends keyof Replies>(method: Method, request: object, options?: SendOptions): Promise<Replies[Method]> {
    return this.#node.send(method, { transactionId: this.id, ...request }, { signal: this.hold.signal, ...options });
  }

  /** Makes a request for which the node may need those functions. */
  ask<Method extends keyof Replies>(method: Method, request: object, options?: SendOptions): Promise<Replies[Method]> {
    this.hold.serve();
    return this.send(method, request, options);
  }

  begin(signal?: AbortSignal): Promise<Begun> {
    return this.send("BeginTransaction", this.#begin, { signal });
  }

  /** Begins or resumes, and takes the hold. Returns true if the transaction is new, and so has no steps. */
  beginHolding(signal?: AbortSignal): Promise<boolean> {
    return this.hold.begin(this.#begin, signal);
  }

  /** Begins or resumes, and takes the hold within waitMs. */
  beginTurn(waitMs: number, signal?: AbortSignal): Promise<Begun> {
    return this.hold.beginTurn({ ...this.#begin, waitMs }, signal).catch((error: unknown) => {
      throw hasReason(error, "HELD") ? new BusyError(this.id, error) : error;
    });
  }

  /** Runs a step. The reply has the whole output, however large. */
  async execute(request: StepRequest): Promise<StepReply> {
    const reply = await this.ask("ExecuteStep", { ...request, requestId: randomUUID() });
    if (omitted.test(reply.outputJson ?? "")) {
      const { step, output } = this.hold.latest;
      // Reading a large output back reads every earlier one too.
      if (output && step && step === request.stepId) reply.outputJson = output;
      else {
        const stored = (await this.steps()).findLast(({ stepId, failure }) => stepId === ownStep(reply) && !failure);
        reply.outputJson = stored?.outputJson;
      }
    }
    return reply;
  }

  /** Returns the status and the residue, or undefined if the node does not say. */
  state(): Promise<Story | undefined> {
    return this.send("InspectTransaction", { pageSize: 1 }, { signal: undefined }).catch(() => undefined);
  }

  /** Returns every step that was tried, with its output in one piece. */
  async steps(): Promise<StepRecord[]> {
    const steps: StepRecord[] = [];
    let pageToken: string | undefined;
    do {
      const page = await this.send("InspectTransaction", { pageSize: largestPage, pageToken });
      for (const step of page.steps ?? []) {
        const last = steps.at(-1);
        if (last?.outputContinues && last.sequence === step.sequence)
          last.outputJson = [last.outputJson, step.outputJson].join("");
        else steps.push(step);
      }
      pageToken = page.nextPageToken;
    } while (pageToken);
    return steps;
  }

  /** Commits, and returns a line for each effect that has not left. result is for an AwaitingApproval to carry. */
  async commit(request: { careful?: boolean; keepWork?: boolean }, result: unknown): Promise<string[] | undefined> {
    const reply = await this.ask("CommitTransaction", request).catch((error: unknown) => {
      throw hasReason(error, "STALE_STEP") ? new ConflictError(this.id, error) : error;
    });
    if (reply.awaitingApproval) throw new AwaitingApproval(this.id, result);
    return reply.dispatchErrors;
  }

  /** Keeps an error in the code from undoing what an earlier commit has put before a person. */
  async throwIfAwaiting(): Promise<void> {
    if (awaitsApproval(await this.ask("InspectTransaction", { pageSize: 1 }))) throw new AwaitingApproval(this.id);
  }

  /** Runs the approved calls as they come, until there is a decision or the time is up. */
  async decision(timeoutMs: number, ...signals: (AbortSignal | undefined)[]): Promise<Decision> {
    let deadline = performance.now() + timeoutMs;
    let progress: object | undefined;
    for (let pause = firstPauseMs; ; pause = Math.min(2 * pause, decisionPauseMs)) {
      for (const signal of signals) signal?.throwIfAborted();
      let state = await this.ask("InspectTransaction", { pageSize: 1 });
      if (state.status === "NEEDS_ATTENTION") state = await this.settle(blocks);
      const decision = decisionIn(this.id, state);
      if (decision) return decision;
      // To leave just as the node hands out a call would put that call in doubt.
      if (isApproved(state) && (this.hold.isBusy || progress !== this.hold.latest)) {
        deadline = Math.max(deadline, performance.now() + nextCallMs);
        progress = this.hold.latest;
      }
      const left = deadline - performance.now();
      if (left <= 0) throw new AwaitingApproval(this.id);
      await sleep(Math.min(pause, left));
    }
  }

  /** Undoes one step, or throws a ResidueError. */
  async undoStep(reason: string, onlyStep: number): Promise<void> {
    const { rolledBack } = await this.ask("RollbackTransaction", { reason: clip(reason, maxReason), onlyStep });
    if (!rolledBack) await this.settle(blocks, 0);
  }

  /** Undoes, or throws a ResidueError. It is no error that everything has been undone already. */
  async rollback(reason: string, toStep = 0): Promise<void> {
    try {
      // A second partial rollback would undo the steps that others sent meanwhile.
      const reply = await this.ask(
        "RollbackTransaction",
        { reason: clip(reason, maxReason), toStep },
        { repeatable: !toStep },
      );
      if (!reply.rolledBack) await this.settle((left) => !toStep || blocks(left), 0);
    } catch (error) {
      if (toStep || !refusedByNode(error) || !isUndone(await this.state())) throw error;
    }
  }

  /** Also waits for a second undo, which nobody would run once this process has left. */
  settleForCommit(): Promise<Story> {
    return this.settle((left) => blocks(left) || this.hold.tools.has(left.toolName ?? ""));
  }

  /** Waits while this process can still clear residue that matters. Returns the state, or throws a ResidueError. */
  async settle(matters: (left: Residue) => boolean, patienceMs = quickRetriesMs): Promise<Story> {
    for (let pause = firstPauseMs; ; pause = Math.min(2 * pause, longestPauseMs)) {
      const state = await this.ask("InspectTransaction", { pageSize: 1 });
      const residue = state.residue?.filter(matters) ?? [];
      if (residue.length === 0) return state;
      if (!residue.some((left) => this.#expectsUndo(left, patienceMs))) throw new ResidueError(this.id, residue);
      await sleep(pause);
    }
  }

  #expectsUndo({ needsPerson, toolName = "", key = "" }: Residue, patienceMs: number): boolean {
    if (needsPerson || !this.hold.tools.has(toolName)) return false;
    const failedAt = this.hold.failedUndos.get(key);
    return failedAt === undefined || performance.now() - failedAt < patienceMs;
  }
}

export function withArguments(request: StepRequest, args: Arguments = {}): StepRequest {
  return { ...request, ...spell(typeof args === "string" ? clip(args) : stringify(args), request.literal ?? true) };
}

export function blocks(left: Residue): boolean {
  return !left.goesOn;
}
