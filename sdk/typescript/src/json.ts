/** JSON that keeps every digit of an integer. */

/** What a value has become once it was stored as JSON. */
export type Stored<T> = T extends bigint
  ? number | bigint
  : T extends { toJSON(): infer Json }
    ? Json
    : T extends object
      ? { [Key in keyof T]: undefined extends T[Key] ? Stored<Exclude<T[Key], undefined>> | undefined : Stored<T[Key]> }
      : // oxlint-disable-next-line typescript/no-invalid-void-type -- the result of a function that has none
        T extends void
        ? null
        : T;

/** Like JSON.parse, but an integer that a number cannot hold exactly becomes a bigint. */
export function parse(text: string): unknown {
  // A reviver is many times slower.
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, { source = "" }) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
}

/** Like JSON.stringify, but a bigint is a number, undefined is null, and what would be lost silently is refused. */
export function stringify(value: unknown): string {
  return write(value, false);
}

/** Like stringify, but it also refuses what would not come back as Stored says. */
export function stringifyWhole(value: unknown): string {
  return write(value, true);
}

/** Refuses an object that has more to it than its own fields. */
function checkWhole(original: unknown, converted: unknown): void {
  if (original instanceof Date && converted === null) throw new TypeError("JSON has no invalid Date");
  if (typeof converted !== "object" || !converted || Array.isArray(converted)) return;
  if (converted instanceof Error) throw new TypeError("JSON has no Error");
  if (ArrayBuffer.isView(converted)) throw new TypeError(`JSON has no ${converted.constructor.name}`);
  let type = Object.getPrototypeOf(converted) as object | null;
  // The last prototype is Object's, of whichever realm.
  for (; type && Object.getPrototypeOf(type); type = Object.getPrototypeOf(type) as object | null) {
    for (const [name, field] of Object.entries(Object.getOwnPropertyDescriptors(type))) {
      if ("get" in field && !Object.hasOwn(converted, name))
        throw new TypeError(`JSON leaves out the getter ${name} of ${type.constructor.name}`);
    }
  }
}

function write(value: unknown, whole: boolean): string {
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, converted: unknown) {
    const original = this[key]; // Programs give BigInt a toJSON of their own.
    if (typeof original === "bigint") return JSON.rawJSON(original.toString());
    if (typeof converted === "bigint") return JSON.rawJSON(converted.toString());
    if (typeof converted === "number" && !Number.isFinite(converted)) throw new TypeError(`JSON has no ${converted}`);
    if (converted instanceof Map || converted instanceof Set || converted instanceof Promise) {
      throw new TypeError(`JSON has no ${converted.constructor.name}`);
    }
    if (converted instanceof Iterator) throw new TypeError("JSON has no iterator: call its toArray()");
    if (whole) checkWhole(original, converted);
    return converted;
  }) as string | undefined;
  return text ?? "null";
}

/** Cuts text, and replaces lone surrogates, which a request cannot carry. */
export function clip(text: string, length = Infinity): string {
  return text.slice(0, length).toWellFormed();
}
