/** What an error is, for the node to judge. Libraries are known by their fields, and none is imported. */

import { Unknown } from "./errors.ts";
import { clip, stringify } from "./json.ts";

const maxErrors = 32;
export const maxText = 2048;

/** See ReportCallRequest.Facts in agenttx.proto. */
export interface Facts {
  types?: string[];
  message?: string;
  codes?: string[];
  sqlstate?: string;
  rpcCode?: number;
  httpStatus?: number;
  body?: string;
  retryAfterSecs?: number;
  inArguments?: boolean;
  causes?: Facts[];
  earlier?: Facts;
}

/** Describes what a function threw, and its causes. args is the call's JSON. */
export function factsOf(thrown: unknown, args: string, seen = new Set<unknown>()): Facts {
  seen.add(thrown);
  if (typeof thrown !== "object" || !thrown) return { message: text(thrown) };
  const facts = attempt(() => read(thrown, args)) ?? {};
  const members = get(thrown, "errors");
  const wrapped = [
    ...["cause", "original", "driverError", "detail"].map((name) => get(thrown, name)),
    ...(Array.isArray(members) ? (members as unknown[]) : []),
    ...(thrown instanceof SuppressedError ? [thrown.error as unknown] : []),
  ];
  facts.causes = [];
  for (const [place, cause] of wrapped.entries()) {
    // Only "cause" is sure to hold one. It may be a Response, or plain data with a status.
    const isCause = cause instanceof Error || (place === 0 && cause !== undefined);
    if (isCause && !seen.has(cause) && seen.size < maxErrors) facts.causes.push(factsOf(cause, args, seen));
  }
  // A disposal at the end of a `using` failed while this error was on its way out.
  if (thrown instanceof SuppressedError && !seen.has(thrown.suppressed) && seen.size < maxErrors)
    facts.earlier = factsOf(thrown.suppressed, args, seen);
  return facts;
}

function read(error: object, args: string): Facts {
  const code = get(error, "code");
  const message = text(get(error, "message"));
  const response = get(error, "response");
  const statuses = [response, error, get(error, "$metadata")].flatMap((holder) =>
    ["status", "statusCode", "httpStatusCode"].map((name) => get(holder, name)),
  );
  const httpStatus = statuses.find((status) => within(status, 200, 599));
  const headers = get(response, "headers") ?? get(error, "headers");
  const pause = Number(headers instanceof Headers ? headers.get("retry-after") : get(headers, "retry-after"));
  // got names the phase that timed out.
  const connecting = ["lookup", "connect", "secureConnect"].includes(text(get(error, "event")));
  return {
    types: typesOf(error),
    message,
    codes: [text(code), text(get(error, "syscall")), connecting ? "connect" : ""].filter(Boolean),
    sqlstate: text(get(error, "sqlState") ?? (get(error, "severity") ? code : "")),
    rpcCode: get(error, "metadata") && within(code, 1, 16) ? code : undefined,
    httpStatus,
    body: httpStatus ? bodyOf(get(response, "data") ?? get(response, "body") ?? get(error, "body")) : undefined,
    retryAfterSecs: within(pause, 1, 2 ** 31) ? pause : undefined,
    inArguments: error instanceof SyntaxError && failsAlike(JSON.parse(args), error.message),
  };
}

function typesOf(error: object): string[] {
  const names = [error instanceof Unknown ? "agenttx.Unknown" : "", text(get(error, "name"))];
  for (let type: unknown = error; (type = Object.getPrototypeOf(type));) {
    names.push(text(get(get(type, "constructor"), "name")));
  }
  return [...new Set(names)].filter(Boolean);
}

/** Takes only a body that is in memory, and not a stream. */
function bodyOf(body: unknown): string {
  if (body instanceof Uint8Array) return Buffer.from(body.subarray(0, maxText)).toString();
  const isData = Array.isArray(body) || get(body, "constructor") === Object;
  return text(isData ? attempt(() => stringify(body)) : body);
}

/** Reports whether parsing some string in value fails with this message. */
function failsAlike(value: unknown, message: string): boolean {
  if (typeof value === "object" && value) return Object.values(value).some((item) => failsAlike(item, message));
  try {
    if (typeof value === "string") JSON.parse(value);
    return false;
  } catch (error) {
    return get(error, "message") === message;
  }
}

function within(value: unknown, least: number, most: number): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= least && value <= most;
}

function text(value: unknown): string {
  return typeof value === "string" ? clip(value, maxText) : "";
}

/** Reads a field of anything. */
export function get(holder: unknown, name: string): unknown {
  return attempt(() => (holder as Record<string, unknown> | undefined)?.[name]);
}

/** A getter may throw anything. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
