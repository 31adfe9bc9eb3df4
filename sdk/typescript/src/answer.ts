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
  /** For the model: the output as JSON, or what failed, why, what no longer holds and what to send next. */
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
}

export function answerFrom(id: string, reply: Partial<StepReply>): Answer {
  const ok = reply.status === "STEP_STATUS_SUCCESS";
  const content = ok ? (reply.outputJson ?? "null") : (reply.message ?? "");
  return {
    id,
    ok,
    content,
    output: ok ? parse(content) : undefined,
    step: reply.stepId ?? 0,
    nextStep: reply.nextStepId ?? 0,
    category: reply.errorCategory ?? "",
    contextReset: reply.contextReset ?? false,
    fatal: reply.status === "STEP_STATUS_FAILED",
    constraints: reply.constraints ?? [],
    replayed:
      reply.replayed?.map(({ stepId, outputJson = "null" }) => ({ step: stepId, output: parse(outputJson) })) ?? [],
    replayStopped: reply.replayStopped ?? "",
  };
}
