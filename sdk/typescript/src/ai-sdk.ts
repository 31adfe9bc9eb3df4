/** The adapter for the AI SDK's generateText and streamText. */

import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import type { ToolCall } from "./answer.ts";
import { AgentTxError, asError, quote } from "./errors.ts";
import type { ToolInfo } from "./tool.ts";
import { Turn } from "./turn.ts";

export interface AdapterOptions {
  /** The tools, by the names that the model sees, whose calls wait for a person's approval. */
  needsApproval?: readonly string[];
}

interface Step {
  readonly finishReason: string;
  readonly content: readonly { type: string; providerExecuted?: boolean }[];
}

/** What is read of the result of generateText or streamText. */
export type Run =
  | { readonly steps: readonly Step[] }
  | {
      readonly steps: PromiseLike<readonly Step[]>;
      readonly fullStream: AsyncIterable<{ type: string }>;
      readonly output: PromiseLike<unknown>;
    };

/** Connects the AI SDK to a transaction from client.open, for one request. */
export async function adapt(tx: Turn, { needsApproval = [] }: AdapterOptions = {}): Promise<Adapter> {
  if (!(tx instanceof Turn))
    throw new TypeError("adapt needs a transaction from client.open, since a block commits an unfinished run too");
  const tools = await tx.tools();
  const names = tools.map(({ name }) => name);
  const unknown = needsApproval.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new TypeError(`needsApproval names ${quote(unknown)}, and the model's tools are ${names.join(", ")}`);
  // redo_step can run any tool, and replays approved calls with other values.
  return new Adapter(tx, tools, needsApproval.length > 0 ? [...needsApproval, "redo_step"] : []);
}

class Adapter {
  /** The transaction's tools, for the option of that name. */
  readonly tools: ToolSet;

  readonly #tx: Turn;
  /** Why the model cannot go on. The AI SDK would only show it to the model, which may then finish. */
  #failure?: Error;
  #abortSignal?: AbortSignal;

  constructor(tx: Turn, tools: ToolInfo[], needsApproval: string[]) {
    this.#tx = tx;
    const offer = ({ name, description, schema }: ToolInfo) =>
      dynamicTool({
        description,
        inputSchema: jsonSchema(schema),
        // oxlint-disable-next-line typescript/no-deprecated -- its successor is an option that each call could forget
        needsApproval: needsApproval.includes(name),
        execute: (input, { toolCallId, abortSignal }) =>
          this.#execute({ id: toolCallId, tool: name, arguments: input }, abortSignal),
      });
    this.tools = Object.fromEntries(tools.map((info) => [info.name, offer(info)]));
  }

  /**
   * Commits and returns true if the model ended the run by itself. Otherwise it returns false, and the transaction
   * stays open. It waits for the end of a stream, which others can read too.
   *
   * @throws what kept a call from being answered, or what tx.commit throws, such as AwaitingApproval.
   */
  async commitIfFinished(run: Run): Promise<boolean> {
    const finished = await hasFinished(run);
    if (this.#failure) throw this.#failure;
    if (!finished || this.#abortSignal?.aborted) return false;
    await this.#tx.commit();
    return true;
  }

  async #execute(call: ToolCall, abortSignal?: AbortSignal): Promise<string> {
    if (this.#failure) throw this.#failure;
    this.#abortSignal = abortSignal;
    try {
      const answer = await this.#tx.answer(call, { signal: abortSignal });
      if (answer.fatal) this.#failure ??= new AgentTxError(answer.content);
      return answer.content;
    } catch (error) {
      if (!abortSignal?.aborted || error !== abortSignal.reason) this.#failure ??= asError(error);
      throw error;
    }
  }
}

export type { Adapter };

async function hasFinished(run: Run): Promise<boolean> {
  if ("fullStream" in run) {
    let broken = false;
    // A stream may go on after an error, and its last step may then look finished.
    for await (const { type } of run.fullStream) broken ||= type === "error" || type === "abort";
    if (broken) return false;
  }
  const last = (await run.steps).at(-1);
  // Some providers say "stop" with a tool call too.
  if (last?.finishReason !== "stop" || last.content.some(awaitsMore)) return false;
  // Structured output that does not fit its schema throws here, as it does in generateText.
  if ("fullStream" in run) await run.output;
  return true;
}

function awaitsMore({ type, providerExecuted }: Step["content"][number]): boolean {
  return type === "tool-approval-request" || (type === "tool-call" && !providerExecuted);
}
