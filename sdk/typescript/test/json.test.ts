import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, stringify } from "../src/index.ts";

test("only integers beyond a number's reach become bigints", () => {
  const text =
    '[9007199254740991,9007199254740992,-9007199254740993,0.12345678901234567,1234567890123456789e-3,"9007199254740993"]';
  assert.deepEqual(parse(text), [
    2 ** 53 - 1,
    2n ** 53n,
    -(2n ** 53n) - 1n,
    Number("0.12345678901234567"),
    Number("1234567890123456.789"),
    "9007199254740993",
  ]);
  assert.throws(() => parse("{12345678901234567890: 1}"), SyntaxError);
});

test("random values come back as they went", () => {
  let seed = 1;
  const below = (n: number) => (seed = (seed * 48271) % 2147483647) % n;
  const pieces = ['"', "\\", "\\\\", "12345678901234567890", "-", "\n", "\u2028", "\ud800", "😀", "__proto__", "$1"];
  const some = <T>(make: () => T) => Array.from({ length: below(4) }, make);
  const text = () => some(() => pieces[below(pieces.length)]).join("");
  const value = (depth: number): unknown =>
    [
      text,
      () => below(1000) / 7,
      () => (below(2) ? -1n : 1n) * (2n ** BigInt(53 + below(200)) + BigInt(below(1000))),
      () => some(() => value(depth - 1)),
      () => Object.fromEntries(some(() => [text(), value(depth - 1)] as const)),
    ][below(depth ? 5 : 3)]?.();
  for (let i = 0; i < 3000; i++) {
    const original = value(4);
    assert.deepEqual(parse(stringify(original)), original);
  }
});

test("megabytes of escapes are read", () => {
  const original = ['"'.repeat(4 << 20), 2n ** 64n] as const;
  assert.ok(stringify(parse(stringify(original))) === stringify(original));
});

test("what JSON would lose silently is refused", () => {
  for (const value of [NaN, new Map([[1, 2]]), { a: new Set() }, [Promise.resolve()], { a: [1].values().map(String) }])
    assert.throws(() => stringify(value), /JSON has no/);
});
