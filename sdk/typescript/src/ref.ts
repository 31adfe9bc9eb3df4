/** References to earlier outputs, kept apart from text that only looks like one. */

import { randomBytes } from "node:crypto";
import { quote } from "./errors.ts";

/** A reference to an earlier output. It is a string, so that it can be part of a longer one. */
export type Ref = string & { readonly "~ref": true };

/** Arguments in which a reference may stand for any value. */
export type WithRefs<T> = T extends object ? { [Key in keyof T]: WithRefs<T[Key]> | Ref } : T;

/** Stands for a reference's "$". Text from outside cannot hold it, as it never leaves this process. */
const mark = `ref${randomBytes(16).toString("hex")}`;
const strings = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?/gs;
const dollarsBeforeMark = new RegExp(String.raw`(?<!\$)\$+(?=${mark})`, "g");
const dollarsBeforeEither = new RegExp(String.raw`(?<!\$)\$+(?=${mark}|\{steps\.\d)`, "g");

/**
 * Refers to a step's output, or to the field or list item at path in it.
 *
 * As a whole argument it becomes that value, of any type. Within a longer string it becomes the
 * value's text. It has a meaning only in the arguments of a call that this process makes.
 */
export function ref(step: number, ...path: (string | number)[]): Ref {
  if (!Number.isSafeInteger(step) || step < 1)
    throw new RangeError(`a reference needs a step's number, from 1, and not ${step}`);
  const unfit = path.map(String).find((part) => /[.{}]/.test(part));
  if (unfit)
    throw new TypeError(`${quote(unfit)} has a dot or a brace: give each part of a reference's path by itself`);
  return `${mark}{${["steps", step, ...path].join(".")}}` as Ref;
}

/** Returns the fields of a request for these JSON arguments, with each ref() as the node spells it. */
export function spell(json: string, literal: boolean): { argumentsJson: string; literal: boolean } {
  if (!json.includes(mark)) return { argumentsJson: json, literal };
  const dollars = literal ? dollarsBeforeEither : dollarsBeforeMark;
  const escaped = json.replace(strings, (whole, string: string, colon?: string) => {
    if (colon && string.includes(mark)) throw new TypeError("a reference cannot be part of a field's name");
    if (colon) return whole; // The node takes a field's name as it is.
    try {
      return JSON.stringify((JSON.parse(string) as string).replace(dollars, "$&$&"));
    } catch {
      return whole; // The node says what is wrong with it.
    }
  });
  return { argumentsJson: escaped.replaceAll(mark, "$"), literal: false };
}
