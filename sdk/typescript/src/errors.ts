/** The errors that this package throws, and those with which a function marks its own. */

import { inspect } from "node:util";
import type { Answer } from "./answer.ts";
import type { Delivery, Residue } from "./api.ts";
import type { ErrorInfo } from "./reason.ts";

/** The base of the errors that this package throws. */
export class AgentTxError extends Error {
  override name = "AgentTxError";
}

/** The node refused a request, or could not be reached. */
export class NodeError extends AgentTxError {
  override name = "NodeError";
  /** The API's code, such as "not_found" or "unavailable". */
  readonly code: string;
  /** Tells apart refusals that have the same code. */
  readonly info: ErrorInfo;
  constructor(message: string, code: string, info: ErrorInfo = {}) {
    super(message);
    this.code = code;
    this.info = info;
  }
}

/** Another process held the transaction for as long as open would wait. Nothing has changed. */
export class BusyError extends NodeError {
  override name = "BusyError";
  readonly transactionId: string;
  constructor(transactionId: string, { message, code, info }: NodeError) {
    super(message, code, info);
    this.transactionId = transactionId;
  }
}

/** A commit met another transaction's change. Nothing was undone, and the message tells a model what to do. */
export class ConflictError extends NodeError {
  override name = "ConflictError";
  /** The step to send again, with replaces. */
  readonly staleStep: number;
  readonly transactionId: string;
  constructor(transactionId: string, { message, code, info }: NodeError) {
    super(message, code, info);
    this.staleStep = Number(info.metadata?.stale_step ?? 0);
    this.transactionId = transactionId;
  }
}

/** A step failed. It does not wrap a function's own error, as a resumed saga has only the text of that. */
export class StepError extends AgentTxError {
  override name = "StepError";
  /** The name of a saga's step, or else of the tool. */
  readonly step: string;
  /** The start of the tool's own error, with secrets masked. */
  readonly text: string;
  /** One line on what to do. */
  readonly hint: string;
  /** The kind of failure, such as "missing_record". */
  readonly category: string;
  /** Which steps the failure undid, and the text for a model. A saga's has none. */
  readonly answer?: Answer;
  constructor(step: string, text = "", hint = "", category = "", answer?: Answer) {
    super(`step ${quote(step)} failed: ${text.split("\n    at ", 1)[0] || hint}`);
    this.step = step;
    this.text = text;
    this.hint = hint;
    this.category = category;
    this.answer = answer;
  }
}

/** Something may remain that should not: a call that is in doubt or cannot be undone, or an undo that failed. */
export class ResidueError extends AgentTxError {
  override name = "ResidueError";
  readonly transactionId: string;
  readonly residue: Residue[];
  constructor(transactionId: string, residue: Residue[]) {
    const problems = residue.map((left) => {
      const subject = left.stepId ? `step ${left.stepId} (${quote(left.toolName)})` : "the transaction";
      return `${subject} is ${left.needsPerson ? "in doubt" : "not undone"}: ${quote(left.problem)}`;
    });
    const advice = residue.some((left) => left.needsPerson)
      ? "check what happened, undo it by hand, and"
      : "resume it to try the undo again, or undo it by hand and";
    super(`${problems.join("; ")}; ${advice} run ${command("resolve", transactionId)}`);
    this.transactionId = transactionId;
    this.residue = residue;
  }
}

/** The transaction is committed, and some of its staged effects have not left. Nothing was undone. */
export class UndeliveredError extends AgentTxError {
  override name = "UndeliveredError";
  readonly transactionId: string;
  /** A line for each effect, with the reason. */
  readonly effects: string[];
  /** What the body returned, if it ran in this process. */
  readonly result?: unknown;
  constructor(transactionId: string, effects: string[], result?: unknown) {
    super(
      `transaction ${quote(transactionId)} is committed, but not all of its effects have left: ${effects.join("; ")}. ` +
        `Do not repeat its work: watch ${command("inspect", transactionId)}, ` +
        `and settle a parked effect with ${command("resolve", transactionId)} and --retry or --drop`,
    );
    this.transactionId = transactionId;
    this.effects = effects;
    this.result = result;
  }
}

/** The commit waits for a person. Nothing is committed yet, and nothing was undone. */
export class AwaitingApproval extends AgentTxError {
  override name = "AwaitingApproval";
  readonly transactionId: string;
  /** What the body returned. */
  readonly result?: unknown;
  constructor(transactionId: string, result?: unknown) {
    super(
      `transaction ${quote(transactionId)} is not committed yet: it awaits approval, or the calls that were approved. ` +
        `Do not repeat its work: ${command("diff", transactionId)} shows a person what to decide`,
    );
    this.transactionId = transactionId;
    this.result = result;
  }
}

/** A saga was undone, and never runs again. The error that escaped in this run, if any, is its cause. */
export class RolledBack extends AgentTxError {
  override name = "RolledBack";
}

/** A saga stopped and is still open. Running it again resumes it. The reason is its cause. */
export class Suspended extends AgentTxError {
  override name = "Suspended";
}

/** Thrown by a tool's function: nothing happened, and another try would not help. */
export class Refused extends Error {
  override name = "Refused";
}

/** Thrown by a tool's function: nothing happened, and another try may help. */
export class Retry extends Error {
  override name = "Retry";
}

/** Thrown by a tool's function: the effect may have happened. */
export class Unknown extends Error {
  override name = "Unknown";
}

/** Returns the error for code that does not match the steps of an earlier run. */
export function changed(how: string): AgentTxError {
  return new AgentTxError(`the code has changed: ${how}`);
}

export function describeDelivery({ stepId, name, parked, error = "it waits for its turn" }: Delivery): string {
  return `step ${stepId} (${name}) ${parked ? "is parked" : "has not left"}: ${error}`;
}

export function hasCode(error: unknown, ...codes: string[]): error is NodeError {
  return error instanceof NodeError && codes.includes(error.code);
}

export function hasReason(error: unknown, reason: string): error is NodeError {
  return error instanceof NodeError && error.info.reason === reason;
}

/** Reports whether error comes from the state that the transaction is in. */
export function refusedByNode(error: unknown): boolean {
  return hasCode(error, "already_exists", "not_found", "failed_precondition", "aborted");
}

/** Anything can be thrown, even undefined. */
export function asError(thrown: unknown): Error {
  return thrown instanceof Error
    ? thrown
    : new Error(typeof thrown === "string" ? thrown : inspect(thrown), { cause: thrown });
}

export function quote(text = ""): string {
  return JSON.stringify(text);
}

/** Returns a command for a person, with a placeholder for an id that is not safe to paste into every shell. */
export function command(verb: string, transactionId: string): string {
  return `\`agenttx ${verb} ${/^\w[\w.:/@-]*$/.test(transactionId) ? transactionId : "ID"}\``;
}
