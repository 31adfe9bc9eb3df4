/** Functions as tools: what the node is told about them, and how JSON reaches them. */

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { randomUUID } from "node:crypto";
import type { Call } from "./api.ts";
import { asError, quote, Refused, Retry } from "./errors.ts";
import { parse, stringify } from "./json.ts";
import { encode, type UndoDataOf } from "./result.ts";

/** A tool's arguments. A string is sent as the JSON text, so that the node can tell a model what is wrong with it. */
export type Arguments = object | string;

/** What a do or an undo knows about its call. */
export interface CallContext {
  /** The idempotency key. It is the same for every try and for the undo, also after a crash. */
  key: string;
  /** Like key, for a request that the undo itself sends. */
  undoKey: string;
  /** Aborts when the try is over its time, the saga is interrupted, or the hold is lost. */
  signal: AbortSignal;
}

interface RunOptions {
  /** It changes nothing. */
  readOnly?: boolean;
  /** It cannot be taken back. */
  irreversible?: boolean;
  /** Calls with the same key act once. */
  idempotent?: boolean;
  /** The undo finds the effect by the key. It is then also run, with undefined for a result, when the outcome is unknown. */
  undoByKey?: boolean;
  /** For one try. By default the node's setting. */
  timeoutMs?: number;
  /** By default 3. */
  tries?: number;
  /** The locks that a call waits for, such as "order:${args.order_id}". The transaction keeps them. */
  locks?: string | readonly string[];
}

/** What a saga's step does. It needs exactly one of undo, readOnly and irreversible. */
export interface Action<Result> extends RunOptions {
  do: (context: CallContext) => Result;
  /** Is given the stored result. It may run more than once, and in a later process that never ran do. */
  undo?: (result: UndoDataOf<Result>, context: CallContext) => unknown;
  /** It is held until a person approves the commit. */
  approval?: boolean;
}

/** What a model needs to know about a tool. */
export interface ToolInfo {
  readonly name: string;
  readonly description: string;
  /** A JSON Schema for the arguments. */
  readonly schema: Record<string, unknown>;
}

/** Describes a tool. It needs exactly one of undo, readOnly, deferred and irreversible. */
export interface ToolDefinition<Args, Result, Sent = Args> extends RunOptions {
  name: string;
  description?: string;
  /** Checks and types the arguments: a Standard Schema, as from Zod, ArkType or Valibot. */
  input?: StandardSchemaV1<Sent, Args>;
  /** A JSON Schema for the arguments. By default it is taken from input. */
  schema?: Record<string, unknown>;
  do: (args: Args, context: CallContext) => Result;
  /** Is given the stored result. It may run more than once, and in a later process. */
  undo?: (result: UndoDataOf<Result>, args: Args, context: CallContext) => unknown;
  /** It runs only after the commit. */
  deferred?: boolean;
  /** Which calls are held for a person: all, or those whose arguments fit a JSON Schema or a predicate. */
  approval?: boolean | Record<string, unknown> | ((args: Args, context: CallContext) => boolean | Promise<boolean>);
}

/** A function that a transaction can call. */
export class Tool<Sent = never, Result = unknown> implements ToolInfo {
  readonly name: string;
  readonly description: string;
  readonly schema: Record<string, unknown>;
  /** @internal */
  readonly declaration: { kind: string } & Record<string, unknown>;
  /** @internal */
  readonly undoNeedsResult: boolean;
  /** @internal Calls the do, the undo or the predicate, as the node asks. */
  readonly run: (
    call: Pick<Call, "argumentsJson" | "undo" | "askApproval" | "resultJson">,
    context: CallContext,
  ) => Promise<unknown>;
  /** Only carries the types. */
  declare readonly "~types"?: (args: Sent) => Result;

  constructor(definition: ToolDefinition<unknown, Result, unknown>) {
    const { name, description = "", input, undo, approval = false } = definition;
    this.name = name;
    this.description = description;
    this.schema = definition.schema ?? (input ? schemaOf(name, input) : { type: "object" });
    this.declaration = {
      name,
      description,
      kind: kindOf(definition),
      inputSchemaJson: input || definition.schema ? stringify(this.schema) : "",
      idempotent: definition.idempotent,
      undoByKey: definition.undoByKey,
      timeoutMs: Math.ceil(Math.min(definition.timeoutMs ?? 0, 2 ** 31 - 1)),
      tries: definition.tries,
      locks: definition.locks === undefined ? undefined : [definition.locks].flat(),
      concurrent: definition.readOnly,
      ...declareApproval(name, approval),
    };
    this.undoNeedsResult = Boolean(undo) && !definition.undoByKey;
    this.run = async (call, context) => {
      const args = await check(parse(call.argumentsJson ?? "{}"), input);
      if (call.askApproval) {
        if (typeof approval === "function") return approval(args, context);
        throw new Refused(`the code has changed: the approval of ${quote(name)} is no longer a predicate`);
      }
      if (!call.undo) return definition.do(args, context);
      if (!undo) throw new Refused(`the code has changed: ${quote(name)} no longer has an undo`);
      return undo((call.resultJson && parse(call.resultJson)) as UndoDataOf<Result>, args, context);
    };
  }

  /** For a unit test: checks the arguments and calls the do, with no node. The key is random unless it is given. */
  async do(args: Sent, context?: Partial<CallContext>): Promise<Awaited<Result>> {
    return (await this.run({ argumentsJson: stringify(args) }, filled(context))) as Awaited<Result>;
  }

  /** For a unit test: calls the undo with what do returned, as the node would have stored it. */
  async undo(result: Awaited<Result> | undefined, args: Sent, context?: Partial<CallContext>): Promise<void> {
    if (this.declaration.kind !== "TOOL_KIND_REVERSIBLE") throw new TypeError(`${quote(this.name)} has no undo`);
    const { outputJson, undoJson = outputJson } = encode(result, this.undoNeedsResult);
    const resultJson = result === undefined && !this.undoNeedsResult ? undefined : undoJson;
    await this.run({ undo: true, resultJson, argumentsJson: stringify(args) }, filled(context));
  }
}

function filled({ key = randomUUID(), undoKey, signal }: Partial<CallContext> = {}): CallContext {
  return { key, undoKey: undoKey ?? `${key}-undo`, signal: signal ?? new AbortController().signal };
}

/** Makes a function and its undo a tool. */
export function tool<Args = Record<string, unknown>, Result = unknown, Sent = Args>(
  definition: ToolDefinition<Args, Result, Sent>,
): Tool<Sent, Result> {
  return new Tool(definition as ToolDefinition<unknown, Result, unknown>);
}

function kindOf<Result>(definition: ToolDefinition<unknown, Result>): string {
  const { undo, readOnly, deferred, irreversible, undoByKey, timeoutMs = 1 } = definition;
  const name = quote(definition.name);
  const kinds = Object.entries({
    REVERSIBLE: undo,
    READ_ONLY: readOnly,
    DEFERRED: deferred,
    IRREVERSIBLE: irreversible,
  });
  const [kind, another] = kinds.filter(([, chosen]) => chosen).map(([kind]) => kind);
  if (typeof definition.do !== "function") throw new TypeError(`${name} has no do function`);
  if (undo && typeof undo !== "function") throw new TypeError(`the undo of ${name} is not a function`);
  if (!kind || another)
    throw new TypeError(`${name} must say how it is taken back, by exactly one of undo, readOnly and irreversible`);
  if (undoByKey && !undo) throw new TypeError(`${name} has undoByKey and no undo`);
  if (!(timeoutMs > 0)) throw new TypeError(`the timeoutMs of ${name} must be above 0`);
  return `TOOL_KIND_${kind}`;
}

function declareApproval(name: string, approval: unknown): object {
  if (typeof approval === "boolean") return { approval };
  // A Standard Schema is an object or a function too, and would not hold the calls that it describes.
  if (approval && !Array.isArray(approval) && !("~standard" in Object(approval))) {
    if (typeof approval === "function") return { approvalAsked: true };
    if (typeof approval === "object") return { approvalSchemaJson: stringify(approval) };
  }
  throw new TypeError(`the approval of ${quote(name)} must be a boolean, a JSON Schema or a function`);
}

function schemaOf(name: string, input: StandardSchemaV1): Record<string, unknown> {
  const { jsonSchema } = input["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  if (!jsonSchema)
    throw new TypeError(`the input of ${quote(name)} has no JSON Schema of its own: give it a schema too`);
  return jsonSchema.input({ target: "draft-2020-12" });
}

async function check(args: unknown, input?: StandardSchemaV1): Promise<unknown> {
  let checked: StandardSchemaV1.Result<unknown>;
  try {
    checked = input ? await input["~standard"].validate(args) : { value: args };
  } catch (cause) {
    // A transform may throw. The function has not run, so that leaves no doubt.
    if (cause instanceof Retry || cause instanceof Refused) throw cause;
    throw new Refused(`invalid arguments: ${asError(cause).message}`, { cause });
  }
  if (!checked.issues) return checked.value;
  const issues = checked.issues.map(({ path = [], message }) => {
    const names = path.map((segment) => String(typeof segment === "object" ? segment.key : segment));
    return `invalid value for '${names.join(".") || "arguments"}': ${message}`;
  });
  throw new Refused(issues.join("; "));
}
