/** An HTTP library's response, which a function has returned in place of its body or an error. */

import { IncomingMessage } from "node:http";
import { Unknown } from "./errors.ts";
import { get, maxText } from "./facts.ts";

/** It says that a write has succeeded. */
const seeOther = 303;
const bodyPatienceMs = 1000;

export const returnTheBody =
  "the function returned an HTTP response object, and should return its body, such as await response.json() or response.data";

/** Carries a response as a library's own error does, so that the node gets the same facts. */
class FailedResponse extends Error {
  override name = "FailedResponse";
  readonly response: { status: number; headers: unknown; body: unknown };
  constructor(response: { status: number; headers: unknown; body: unknown }) {
    super(`HTTP ${response.status}`);
    this.response = response;
  }
}

/** The responses that result is or lists. Data that merely has a status is none. */
export function responsesIn(result: unknown): unknown[] {
  return (Array.isArray(result) ? (result as unknown[]) : [result]).filter(
    (item) => typeof item === "object" && Number.isInteger(statusOf(item)) && isResponse(item),
  );
}

/** Throws the error that the status of a returned response means. */
export async function throwIfFailed(result: unknown): Promise<void> {
  const responses = responsesIn(result);
  const errors = await Promise.all(responses.filter(hasFailed).map(errorOf));
  const [first] = errors;
  if (!first) return;
  const cause = errors.length === 1 ? first : new AggregateError(errors, `${errors.length} requests failed`);
  if (errors.length === responses.length) throw cause;
  throw new Unknown(`${errors.length} of ${responses.length} requests failed, and the others succeeded`, { cause });
}

function isResponse(item: unknown): boolean {
  const byFetch = typeof get(item, "ok") === "boolean" && typeof get(item, "text") === "function";
  const byAxios = typeof get(get(item, "config"), "validateStatus") !== "undefined";
  const byUndici = typeof get(get(item, "body"), "text") === "function";
  return byFetch || byAxios || byUndici || item instanceof IncomingMessage;
}

function statusOf(response: unknown): number {
  return (get(response, "statusCode") ?? get(response, "status")) as number;
}

function hasFailed(response: unknown): boolean {
  const status = statusOf(response);
  return status < 200 || (status >= 300 && status !== seeOther);
}

async function errorOf(response: unknown): Promise<Error> {
  const status = statusOf(response);
  if (status < 200) return new Unknown("the function returned a response that has no final status");
  const body = get(response, "data") ?? get(response, "body");
  const headers = get(response, "headers");
  return new FailedResponse({ status, headers, body: body instanceof ReadableStream ? await startOf(body) : body });
}

/** Reads what the service said, for the hint, and frees the connection. */
async function startOf(body: ReadableStream<Uint8Array>): Promise<Uint8Array> {
  let start = Buffer.alloc(0);
  if (body.locked) return start;
  const reader = body.getReader();
  const cancel = () => void reader.cancel().catch(() => undefined);
  const timer = setTimeout(cancel, bodyPatienceMs);
  try {
    for (let part; start.length < maxText && !(part = await reader.read()).done;) {
      start = Buffer.concat([start, part.value]);
    }
  } catch {
    // The status stands without the rest of the body.
  }
  clearTimeout(timer);
  cancel();
  return start;
}
