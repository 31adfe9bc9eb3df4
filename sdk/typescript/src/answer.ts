/** A model's tool calls, and what goes back to it. */

import type { StepReply } from "./api.ts";
import { parse } from "./json.ts";

const isHeld = "has not run: it is held until a person approves the commit.";

/** A model's tool call. */
export interface ToolCall {
  /** The model's own id for the call. It may be anything. */
  id?: string | null;
  tool: string;
  /** A string is the JSON text, and anything else is encoded. */
  arguments?: unknown;
}

/** The answer to a model's tool call. */
export interface Answer {
  /** The model's id for the call, or empty. */
  id: string;
  ok: boolean;
  /**
   * For the model: the step's number and output, or what failed, why, what no longer holds and what to send next.
   * After a replay it also has the outputs of the steps that ran again.
   */
  content: string;
  /** The tool's output, if it succeeded and is not held. */
  output?: unknown;
  /** The call has not run: it waits for a person's approval of the commit. It is ok, and the model goes on. */
  held: boolean;
  /** The step's number, for ref() and replaces. 0 if the call was not run. */
  step: number;
  /** The results of this step and of later ones do not hold. */
  nextStep: number;
  /** The kind of failure, such as "missing_record". */
  category: string;
  /** Nothing ran: this is the output of a write that stands under the same id, tool and arguments. */
  repeated: boolean;
  /** The step that the failure was traced to, or 0. */
  causeStep: number;
  /** Nothing proves that causeStep is at fault. */
  causeIsGuess: boolean;
  /** The step that the node offers to have replaced, or 0. */
  offeredStep: number;
  /** Every step was undone: the model should forget their results, and keep the constraints. */
  contextReset: boolean;
  /** The model cannot go on: the transaction was aborted, or needs a person. */
  fatal: boolean;
  /** The hints so far. */
  constraints: string[];
  /** The calls that a replay ran again. A held one has no output. */
  replayed: { step: number; output: unknown }[];
  /** Why the replay stopped before nextStep. */
  replayStopped: string;
  /** Tells a model what replay would run again. Add it to content only if the model has a way to ask for that. */
  replayOffer: string;
}

export function answerFrom(id: string, reply: Partial<StepReply>): Answer {
  const { stepId = 0, outputJson = "null", held = false, replayed = [] } = reply;
  const ok = reply.status === "STEP_STATUS_SUCCESS";
  return {
    id,
    ok,
    content: content(reply),
    output: ok && !held ? parse(outputJson) : undefined,
    held,
    step: stepId,
    nextStep: reply.nextStepId ?? 0,
    category: reply.errorCategory ?? "",
    repeated: reply.repeated ?? false,
    causeStep: reply.causeStep ?? 0,
    causeIsGuess: reply.causeIsGuess ?? false,
    offeredStep: reply.offer?.replaces ?? 0,
    contextReset: reply.contextReset ?? false,
    fatal: reply.status === "STEP_STATUS_FAILED",
    constraints: reply.constraints ?? [],
    replayed: replayed.map(({ stepId, held, outputJson = "null" }) => {
      return { step: stepId, output: held ? undefined : parse(outputJson) };
    }),
    replayStopped: reply.replayStopped ?? "",
    replayOffer: reply.replayOffer ?? "",
  };
}

/** Returns the step whose output a reply has. A failure has one if it is a replayed step that failed. */
export function ownStep({ status, stepId = 0, replayed = [] }: Partial<StepReply>): number {
  return status === "STEP_STATUS_SUCCESS" ? stepId : stepId - replayed.length - 1;
}

function ownLine(reply: Partial<StepReply>): string {
  const { status, outputJson, repeated, held } = reply;
  if (held && status !== "STEP_STATUS_SUCCESS") return `Step ${ownStep(reply)} ${isHeld}`;
  if (!outputJson || held) return ""; // The message tells of a held call.
  return `Step ${ownStep(reply)} ${repeated ? "returned earlier" : "succeeded"}: ${outputJson}`;
}

function content(reply: Partial<StepReply>): string {
  const { replayed = [], message } = reply;
  const lines = [
    ownLine(reply),
    ...replayed.map(({ stepId, name, held, outputJson = "null" }) => {
      return `Step ${stepId}${name ? ` (${name})` : ""} ${held ? isHeld : `was replayed: ${outputJson}`}`;
    }),
    message,
  ];
  return lines.filter(Boolean).join("\n");
}
