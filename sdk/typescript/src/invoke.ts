/** One try of a function, and the report on how it ended. */

import { inspect } from "node:util";
import type { Call } from "./api.ts";
import { asError, Refused, Retry, Unknown } from "./errors.ts";
import { type Facts, factsOf } from "./facts.ts";
import { clip } from "./json.ts";
import { responsesIn, returnTheBody, throwIfFailed } from "./response.ts";
import { encode, outputOf } from "./result.ts";
import type { Tool } from "./tool.ts";

const maxOutputBytes = 2 ** 23 - 1024;
const maxError = 8192;
const maxCauses = 5;

export interface Report {
  outcome: `CALL_OUTCOME_${"OK" | "REFUSED" | "RETRY" | "UNKNOWN" | "UNSPECIFIED"}`;
  outputJson?: string;
  undoJson?: string;
  outputLost?: boolean;
  error?: string;
  facts?: Facts;
}

/** Runs a call. The function's signal aborts with stop, or when the try is over its time. */
export async function invoke(tool: Tool, call: Call, stop: AbortSignal): Promise<Report> {
  // By hand, so that a finished call leaves no timer, and nothing on a signal that lives long.
  const controller = new AbortController();
  const abort = () => controller.abort(stop.reason);
  stop.addEventListener("abort", abort);
  const timeOut = () => controller.abort(new DOMException("the function timed out", "TimeoutError"));
  const timer = call.timeoutMs ? setTimeout(timeOut, Math.min(call.timeoutMs, 2 ** 31 - 1)) : undefined;
  try {
    const result = await tool.run(call, { key: call.key, undoKey: call.undoKey, signal: controller.signal });
    // The node fails the step for anything else, such as the undefined of a forgotten return.
    if (call.askApproval)
      return { outcome: "CALL_OUTCOME_OK", outputJson: typeof result === "boolean" ? String(result) : "null" };
    await throwIfFailed(outputOf(result));
    return call.undo ? { outcome: "CALL_OUTCOME_OK" } : withOutput(result, tool);
  } catch (error) {
    // The function itself has not run.
    if (call.askApproval && !(error instanceof Retry))
      return { outcome: "CALL_OUTCOME_REFUSED", error: `the approval check failed: ${explain(error)}` };
    const facts = factsOf(error, call.argumentsJson ?? "{}");
    // Whatever a function throws once it is cut short, its request may be on its way.
    const cutShort = { causes: [facts, { codes: ["ETIMEDOUT"] }] };
    return { outcome: outcomeOf(error), error: explain(error), facts: controller.signal.aborted ? cutShort : facts };
  } finally {
    clearTimeout(timer);
    stop.removeEventListener("abort", abort);
  }
}

/** Says that the function succeeded, but its result cannot be stored. */
export function lostOutput(why: string): Report {
  return { outcome: "CALL_OUTCOME_OK", outputLost: true, error: clip(why, maxError) };
}

function withOutput(result: unknown, tool: Tool): Report {
  const isResponse = responsesIn(outputOf(result)).length > 0;
  // The JSON of fetch's Response is {}. That does for a write whose result nothing needs, but not for a read.
  if (isResponse && tool.declaration.kind === "TOOL_KIND_READ_ONLY") return lostOutput(returnTheBody);
  try {
    const { outputJson, undoJson } = encode(result, tool.undoNeedsResult);
    const size = Buffer.byteLength(outputJson) + Buffer.byteLength(undoJson ?? "");
    if (size > maxOutputBytes) return lostOutput(`the result has ${size} bytes, and the limit is 8 MiB`);
    return { outcome: "CALL_OUTCOME_OK", outputJson, undoJson };
  } catch (unfit) {
    return lostOutput(isResponse ? returnTheBody : `the result is not JSON: ${asError(unfit).message}`);
  }
}

function outcomeOf(error: unknown): Report["outcome"] {
  if (error instanceof Refused) return "CALL_OUTCOME_REFUSED";
  if (error instanceof Retry) return "CALL_OUTCOME_RETRY";
  return error instanceof Unknown ? "CALL_OUTCOME_UNKNOWN" : "CALL_OUTCOME_UNSPECIFIED";
}

/** Gives each cause's stack and plain fields. Deeper ones are left out: they hold whole requests, with their secrets. */
function explain(thrown: unknown): string {
  const chain = [thrown];
  for (let error = thrown; error instanceof Error && error.cause !== undefined && chain.length < maxCauses;) {
    chain.push((error = error.cause));
  }
  const texts = chain.map((error) => (typeof error === "string" && error ? error : inspect(error, { depth: 0 })));
  return texts.map((text) => clip(text, maxError)).join("\nCaused by: ");
}
