import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, test } from "node:test";
import { z } from "zod";
import { ResidueError, StepError, type Tool, tool, UndeliveredError, Unknown } from "../src/index.ts";
import { client } from "./helpers.ts";

/** Answers with the status that the path names, and never ends the body of a 400. */
const server = createServer((request, response) => {
  response.writeHead(Number(request.url?.slice(1))).write('{"seat": "4A"}');
  if (response.statusCode !== 400) response.end();
});
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close().closeAllConnections());

function post(status: number): Promise<Response> {
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/${status}`;
  return fetch(url, { method: "POST", redirect: "manual" });
}

/** Returns the step's error, and that of the transaction. */
async function run(order: Tool<Record<string, unknown>>, args = {}): Promise<[unknown, unknown]> {
  let step: unknown;
  const end = await client
    .transaction({ tools: [order] }, (tx) =>
      tx.call(order, args).catch((e: unknown) => Promise.reject((step = e as Error))),
    )
    .then(
      () => undefined,
      (e: unknown) => e,
    );
  return [step, end];
}

const likeAxios = (status: number) => ({ status, data: { seat: "4A" }, config: { validateStatus: null } });
const parseAnswer = async () => z.object({ id: z.int() }).parse(await (await post(201)).json());
const reset = Object.assign(new Error("no"), { code: "ECONNRESET" });
async function failTwice(inBody: Error, inDisposal: Error) {
  await using _ = { [Symbol.asyncDispose]: () => Promise.reject(inDisposal) };
  throw inBody;
}
const happened = /has happened, but .* should return its body/;

for (const [what, send, says, tries, residue] of [
  ["201", () => post(201), happened, 1, true],
  ["303", () => post(303), happened, 1, true],
  ["307", () => post(307), /HTTP 307/, 1, true],
  ["400 without an end", () => post(400), /HTTP 400: .*4A/, 1, false],
  ["422", () => post(422), /HTTP 422: .*4A/, 1, false],
  ["429", () => post(429), /HTTP 429/, 2, false],
  ["500", () => post(500), /HTTP 500/, 1, true],
  ["422 from axios", () => likeAxios(422), /HTTP 422: .*4A/, 1, false],
  ["two refusals", () => Promise.all([post(422), post(404)]), /2 requests failed/, 1, false],
  ["a success and a refusal", () => Promise.all([post(201), post(422)]), /1 of 2/, 1, true],
  ["a reset while it disposes", () => failTwice(new Error("no"), reset), /Suppressed/, 1, true],
  ["a reset before it disposes", () => failTwice(reset, new Error("no")), /Suppressed/, 1, true],
  ["Unknown before it disposes", () => failTwice(new Unknown("no"), new Error("no")), /Suppressed/, 1, true],
  ["two plain errors", () => failTwice(new Error("no"), new Error("no")), /Suppressed/, 1, false],
  ["an answer that fails its schema", parseAnswer, /ZodError/, 1, true],
] as const) {
  test(`a step that gets ${what}`, async () => {
    let sent = 0;
    const [step, end] = await run(tool({ name: "order", tries: 2, do: () => (sent++, send()), undo: String }));
    assert.ok(step instanceof StepError);
    assert.match(step.text, says);
    assert.deepEqual([sent, end instanceof ResidueError], [tries, residue]);
  });
}

test("an undo or a deferred call is done only if its response succeeded", async () => {
  for (const status of [200, 422]) {
    const [, end] = await run(tool({ name: "mail", deferred: true, do: () => post(status) }));
    assert.ok(status === 200 ? end === undefined : end instanceof UndeliveredError);

    const order = tool({ name: "order", do: () => 1, undo: () => post(status) });
    const undone = client.transaction({ tools: [order] }, (tx) => tx.call(order).then(() => tx.rollback()));
    await (status === 200 ? undone : assert.rejects(undone, ResidueError));
  }
});

test("a read must return the body, and data with a status is no response", async () => {
  assert.match(String((await run(tool({ name: "look", readOnly: true, do: () => post(200) })))[0]), happened);
  const probe = tool({ name: "probe", readOnly: true, do: () => ({ ok: false, status: 503, headers: {}, data: "" }) });
  assert.deepEqual(await run(probe), [undefined, undefined]);
});

test("arguments that fail their schema are refused, also from within a transform", async () => {
  const input = z.object({ seat: z.string().transform((seat) => z.string().length(2).parse(seat)) });
  const [step, end] = await run(tool({ name: "order", input, do: () => 1, undo: String }) as Tool<object>, {
    seat: "",
  });
  assert.ok(step instanceof StepError);
  assert.equal(end, step);
});
