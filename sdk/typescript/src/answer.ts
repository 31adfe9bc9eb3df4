/** A model's tool calls, and what goes back to it. */

import type { StepReply } from "./api.js";
import { parse } from "./json.js";

/** A model's tool call. */
export interface ToolCall {
  id: string;
  tool: string;
  /** A string is the JSON text, and anything else is encoded. */
  arguments?: unknown;
}

/** The answer to a model's tool call. */
export interface Answer {
  /** The call's own id. */
  id: string;
  ok: boolean;
  /**
   * For the model: the output as JSON, or what failed, why, what no longer holds and what to send next.
   * After a replay it also has the outputs of the steps that ran again.
   */
  content: string;
  /** The tool's output, if it succeeded. */
  output?: unknown;
  /** The step's number, as in `${steps.3.id}`. 0 if the call was not run. */
  step: number;
  /** The results of this step and of later ones do not hold. */
  nextStep: number;
  /** The kind of failure, such as "missing_record". */
  category: string;
  /** Every step was undone: the model should forget their results, and keep the constraints. */
  contextReset: boolean;
  /** The model cannot go on: the transaction was aborted, or needs a person. */
  fatal: boolean;
  /** The hints so far. */
  constraints: string[];
  /** The calls that a replay ran again. */
  replayed: { step: number; output: unknown }[];
  /** Why the replay stopped before nextStep. */
  replayStopped: string;
  /** Tells a model what replay would run again. Add it to content only if the model has a way to ask for that. */
  replayOffer: string;
}

export function answerFrom(id: string, reply: Partial<StepReply>): Answer {
  const { stepId = 0, outputJson = "null", replayed = [], message = "", replayOffer = "" } = reply;
  const ok = reply.status === "STEP_STATUS_SUCCESS";
  const lines = [
    ...replayed.map((again) => `Step ${again.stepId} was replayed: ${again.outputJson ?? "null"}`),
    message.slice(0, message.length - replayOffer.length).trimEnd(),
  ];
  if (ok) lines.unshift(outputJson);
  // With an output, it is a replayed step that failed.
  else if (reply.outputJson) lines.unshift(`Step ${stepId - replayed.length - 1} succeeded: ${outputJson}`);
  return {
    id,
    ok,
    content: lines.filter(Boolean).join("\n"),
    output: ok ? parse(outputJson) : undefined,
    step: stepId,
    nextStep: reply.nextStepId ?? 0,
    category: reply.errorCategory ?? "",
    contextReset: reply.contextReset ?? false,
    fatal: reply.status === "STEP_STATUS_FAILED",
    constraints: reply.constraints ?? [],
    replayed: replayed.map((again) => ({ step: again.stepId, output: parse(again.outputJson ?? "null") })),
    replayStopped: reply.replayStopped ?? "",
    replayOffer,
  };
}
