/** A function's result in two parts: what the model reads, and what the undo needs. */

import { type Stored, stringify, stringifyWhole } from "./json.ts";

/** What withUndoData returns. */
export class WithUndoData<Output, Data> {
  /** Keeps the type checker from taking any object with these two fields for one. */
  declare private readonly brand: never; // oxlint-disable-line no-unused-private-class-members

  readonly output: Output;
  readonly data: Data;
  constructor(output: Output, data: Data) {
    this.output = output;
    this.data = data;
  }
}

/** Return this from a do to give its undo the object data. The model, references and inspect see only output. */
export function withUndoData<Output, Data extends object>(
  output: Output,
  data: Data extends readonly unknown[] ? never : Data,
): WithUndoData<Output, Data> {
  return new WithUndoData(output, data);
}

type OutputPart<Result> = Result extends WithUndoData<infer Output, unknown> ? Output : Result;
type UndoPart<Result> = Result extends WithUndoData<unknown, infer Data> ? Data : Result;

/** What the caller gets of a do's result. */
export type OutputOf<Result> = Stored<OutputPart<Awaited<Result>>>;

/** What the undo gets of a do's result. */
export type UndoDataOf<Result> = Stored<UndoPart<Awaited<Result>>>;

export function outputOf(result: unknown): unknown {
  return result instanceof WithUndoData ? result.output : result;
}

/** Returns a result as the node stores it, or throws if the undo would not get all that it needs. */
export function encode(result: unknown, undoNeedsResult: boolean): { outputJson: string; undoJson?: string } {
  if (!(result instanceof WithUndoData)) return { outputJson: (undoNeedsResult ? stringifyWhole : stringify)(result) };
  const undoJson = stringifyWhole(result.data);
  if (!undoJson.startsWith("{")) throw new TypeError("the data of withUndoData must be an object, such as { rows }");
  return { outputJson: stringify(result.output), undoJson };
}
