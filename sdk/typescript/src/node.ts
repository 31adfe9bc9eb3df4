/** Requests to the node, in Connect's JSON, sent again while it is out of reach. */

import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { ConnectionOptions } from "node:tls";
import type { Replies } from "./api.ts";
import { asError, hasCode, NodeError, quote } from "./errors.ts";
import { type Detail, errorInfo } from "./reason.ts";

export const firstPauseMs = 10;
/** Well within the time that a restarted node keeps a hold. */
export const longestPauseMs = 200;
/** A connection that lasted this long ended one outage, and its loss starts another. */
const steadyMs = 1000;
const connectTimeoutMs = 5000;
const pool = { keepAlive: true, keepAliveMsecs: 15_000, timeout: 60_000 };
/** Clients without TLS share their connections, so that making one for each use leaves none behind. */
const plainAgent = new http.Agent(pool);
const proxyCodes: Record<number, string> = {
  401: "unauthenticated",
  403: "permission_denied",
  502: "unavailable",
  503: "unavailable",
  504: "unavailable",
};

/** Says where a node is, and how to reach it. */
export interface ClientOptions {
  /** A host and port, or an http or https URL. By default AGENTTX_LISTEN_ADDR, or 127.0.0.1:50051. */
  address?: string;
  /** The node's bearer token. By default AGENTTX_TOKEN. */
  token?: string;
  /**
   * Connect over TLS. By default it trusts the file AGENTTX_TLS_CA or, for an https address, Node's own roots.
   * With false, that variable is not read.
   */
  tls?: Pick<ConnectionOptions, "ca" | "cert" | "key" | "servername"> | false;
  /** For how long a request is sent again while the node is out of reach. By default 30,000. */
  resendForMs?: number;
}

export interface SendOptions {
  signal?: AbortSignal;
  /** If false, the request is sent again only if it cannot have arrived. */
  repeatable?: boolean;
  /** Called when the request has left this process. */
  onSent?: () => void;
}

export class Node {
  readonly #url: string;
  // Not fetch, which gives up on a reply after five minutes. A step, or a hold, may take any time.
  readonly #agent: http.Agent;
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  readonly #resendForMs: number;
  /** Until a connection was made, there is no restart to wait for. */
  #seen = false;

  constructor(options: ClientOptions) {
    const { AGENTTX_LISTEN_ADDR: address = "", AGENTTX_TOKEN = "", AGENTTX_TLS_CA: authority } = process.env;
    const tls = options.tls ?? (authority ? { ca: readFileSync(authority) } : undefined);
    this.#url = baseUrl(options.address || address, Boolean(tls));
    this.#agent = this.#url.startsWith("https:") ? new https.Agent({ ...pool, ...tls }) : plainAgent;
    this.#resendForMs = options.resendForMs ?? 30_000;
    const token = (options.token ?? AGENTTX_TOKEN).trim();
    if (/[^ -~]/.test(token)) throw new TypeError("the token has a character that a header cannot carry");
    if (token) this.#headers.authorization = `Bearer ${token}`;
  }

  /** Calls a method of the API. When the signal aborts, it throws the signal's reason. */
  async send<Method extends keyof Replies>(
    method: Method,
    request: object,
    options: SendOptions = {},
  ): Promise<Replies[Method]> {
    const { signal, repeatable = true } = options;
    const body = JSON.stringify(request);
    let giveUp: number | undefined;
    for (let pause = firstPauseMs; ; pause = Math.min(2 * pause, longestPauseMs)) {
      signal?.throwIfAborted();
      const attempt = { began: performance.now(), connected: false };
      try {
        return (await this.#post(
          method,
          body,
          options,
          () => (attempt.connected = this.#seen = true),
        )) as Replies[Method];
      } catch (error) {
        signal?.throwIfAborted();
        const answered = error instanceof NodeError;
        if (answered && !hasCode(error, "unavailable", "canceled")) throw error;
        const now = performance.now();
        if (!answered && attempt.connected && now - attempt.began > steadyMs) giveUp = undefined;
        giveUp ??= now + this.#resendForMs;
        const maybeRan = attempt.connected && !repeatable;
        if (!this.#seen || now >= giveUp || maybeRan) throw answered ? error : this.#explain(asError(error), maybeRan);
      }
      await sleep(pause);
    }
  }

  async #post(method: string, body: string, { signal, onSent }: SendOptions, onConnect: () => void): Promise<unknown> {
    const secure = this.#agent instanceof https.Agent;
    const url = `${this.#url}/agenttx.v1.AgentTxService/${method}`;
    const request = (secure ? https : http).request(url, {
      method: "POST",
      headers: this.#headers,
      agent: this.#agent,
    });
    // With the signal as an option, a later abort would also destroy the socket, which is another request's by then.
    const abort = () => request.destroy(new Error("aborted"));
    const timer = setTimeout(() => request.destroy(new Error("connecting timed out")), connectTimeoutMs);
    const connected = () => {
      clearTimeout(timer);
      onConnect();
    };
    signal?.addEventListener("abort", abort);
    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        request.on("socket", (socket) => {
          if (request.reusedSocket) connected();
          else socket.once(secure ? "secureConnect" : "connect", connected);
        });
        request.on("response", resolve).on("error", reject).end(body, onSent);
      });
      return this.#read(response, await text(response));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  #read({ statusCode = 0, headers }: http.IncomingMessage, body: string): unknown {
    if (headers["content-type"]?.startsWith("application/json")) {
      const reply = JSON.parse(body) as { code?: string; message?: string; details?: Detail[] };
      if (statusCode === 200) return reply;
      if (reply.code) throw new NodeError(reply.message ?? reply.code, reply.code, errorInfo(reply.details));
    }
    throw new NodeError(
      `${this.#url} answered HTTP ${statusCode}: ${quote(body.trim().slice(0, 200))}`,
      proxyCodes[statusCode] ?? "unknown",
    );
  }

  #explain({ message, code }: NodeJS.ErrnoException, maybeRan: boolean): NodeError {
    let text = `cannot reach the agenttx node at ${this.#url}: ${message}`;
    if (maybeRan) {
      text = `the reply from ${this.#url} was lost (${message}), and the call may have run: inspect the transaction first`;
    } else if (code === "ECONNREFUSED") {
      text = `no agenttx node at ${this.#url} (connection refused): start one with \`agenttx serve\``;
    }
    return new NodeError(text, "unavailable");
  }
}

function baseUrl(address: string, secure: boolean): string {
  const [, scheme = "", rest = ""] = /^(?:(\w+):\/\/)?(.*?)\/*$/s.exec(address.trim()) ?? [];
  // A node that listens on every interface is dialled on loopback.
  const host = rest.replace(/^(0\.0\.0\.0|\[::\]|)(?=:\d)/, "127.0.0.1") || "127.0.0.1:50051";
  const url = `${secure || /^https$/i.test(scheme) ? "https" : "http"}://${host}`;
  if (!/^(https?)?$/i.test(scheme) || !URL.canParse(url)) {
    throw new TypeError(`the address ${quote(address)} is neither a host and port nor an http or https URL`);
  }
  return url;
}
