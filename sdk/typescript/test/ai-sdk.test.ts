import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { generateText, type ModelMessage, Output, simulateReadableStream, isStepCount, streamText } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { adapt } from "../src/ai-sdk.ts";
import { Refused, tool, type Turn } from "../src/index.ts";
import { airline, barrier, client, status } from "./helpers.ts";

type Reply = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>;
type Part = Awaited<ReturnType<MockLanguageModelV3["doStream"]>>["stream"] extends ReadableStream<infer P> ? P : never;
type Call = Extract<Part, { type: "tool-call" }>;

/** What the model does in one step. */
interface Move {
  calls?: Call[];
  reason?: Reply["finishReason"]["unified"];
  /** Runs first. */
  before?: () => unknown;
  /** Breaks a stream, which then goes on, or else the request. */
  error?: Error;
}

function call(toolName: string, input: object = {}): Call {
  return { type: "tool-call", toolCallId: randomUUID(), toolName, input: JSON.stringify(input) };
}

/** Returns a model that makes these moves and then says "done", and the tool results that it has read. */
function scripted(...moves: Move[]) {
  const read: string[] = [];
  const usage = {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 0, text: 0, reasoning: 0 },
  };
  async function next({ prompt }: Parameters<MockLanguageModelV3["doGenerate"]>[0]) {
    const last = prompt.at(-1);
    for (const part of last?.role === "tool" ? last.content : []) {
      if (part.type === "tool-result" && "value" in part.output) read.push(part.output.value as string);
    }
    const { calls = [], reason = calls.length ? "tool-calls" : "stop", before, error } = moves.shift() ?? {};
    await before?.();
    return { calls, error, finishReason: { unified: reason, raw: undefined } };
  }
  const model = new MockLanguageModelV3({
    doGenerate: async (options) => {
      const { calls, error, finishReason } = await next(options);
      if (error) throw error;
      return { content: [{ type: "text", text: "done" }, ...calls], finishReason, usage, warnings: [] };
    },
    doStream: async (options) => {
      const { calls, error, finishReason } = await next(options);
      const chunks: Part[] = [
        ...(error ? [{ type: "error" as const, error }] : []),
        { type: "text-start", id: "t" },
        { type: "text-delta", id: "t", delta: "done" },
        { type: "text-end", id: "t" },
        ...calls,
        { type: "finish", finishReason, usage },
      ];
      return { stream: simulateReadableStream({ chunks }) };
    },
  });
  return { model, read };
}

const work: Move = { calls: [call("book", { seat: "1A" }), call("mail")] };

for (const streams of [false, true]) {
  const how = streams ? "streamText" : "generateText";

  /** Runs the agent for one request, and commits if it has finished. */
  async function run(
    tx: Turn,
    model: MockLanguageModelV3,
    more: { needsApproval?: string[]; messages?: ModelMessage[]; abortSignal?: AbortSignal; json?: boolean } = {},
  ) {
    const { needsApproval, messages = [], abortSignal, json } = more;
    const agent = await adapt(tx, { needsApproval });
    const options = {
      model,
      messages: [{ role: "user" as const, content: "Go." }, ...messages],
      tools: agent.tools,
      stopWhen: isStepCount(3),
      abortSignal,
      output: json ? Output.json() : undefined,
    };
    const result = streams ? streamText({ ...options, onError: () => undefined }) : await generateText(options);
    return { committed: await agent.commitIfFinished(result), result };
  }

  test(`${how}: a commit that awaits approval is not reported as made`, async (t) => {
    const { tools, events } = airline();
    const tx = await client.open(randomUUID(), tools, { policy: { approval: true } });
    t.after(() => tx.detach());
    await assert.rejects(run(tx, scripted(work).model), { name: "AwaitingApproval" });
    assert.deepEqual([await status(tx.id), events], ["AWAITING_APPROVAL", ["book 1A"]]);
  });

  test(`${how}: look-ups overlap, a failure reaches the model, and the end commits`, async () => {
    const together = barrier(3);
    const find = tool({
      name: "find",
      readOnly: true,
      do: async ({ seat }: { seat: string }) => {
        await together();
        if (seat === "13A") throw new Refused("seat 13A not found");
        return seat;
      },
    });
    const { events, tools } = airline();
    const lookUps = { calls: ["1A", "13A", "2B"].map((seat) => call("find", { seat })) };
    const { model, read } = scripted(lookUps, work, { before: () => events.push("last word") });
    await using tx = await client.open(randomUUID(), [find, ...tools]);
    const { committed, result } = await run(tx, model);
    assert.deepEqual([committed, await result.text], [true, "done"]);
    assert.deepEqual([read[0], read[2]], ['Step 1 succeeded: "1A"', 'Step 2 succeeded: "2B"']);
    assert.match(read[1] ?? "", /^Step 2 \(find\) failed.*13A/s);
    assert.deepEqual([await status(tx.id), ...events], ["COMMITTED", "book 1A", "last word", "mail"]);
  });

  const abort = new AbortController();
  const look = { calls: [call("kv_list")] };
  const unfinished: [string, Move[], { abortSignal?: AbortSignal; json?: boolean }?][] = [
    ["the step limit", [look, look]],
    ["the step limit, with calls that say stop", [look, { ...look, reason: "stop" }]],
    ["the token limit", [{ reason: "length" }]],
    ["a content filter", [{ reason: "content-filter" }]],
    ["an abort", [{ before: () => abort.abort() }], { abortSignal: abort.signal }],
    ["an error", [{ error: new Error("overloaded") }]],
    ["an error before the last step", [{ ...look, error: new Error("overloaded") }]],
    ["output that cannot be read", [], { json: true }],
  ];
  for (const [name, moves, options] of unfinished) {
    test(`${how}: ${name} commits nothing, and a later request goes on`, async () => {
      const id = randomUUID();
      const { events, tools } = airline();
      const first = await client.open(id, [...tools, "kv.list"]);
      const committed = await run(first, scripted(work, ...moves).model, options).then(
        (ran) => ran.committed,
        (error: unknown) => !/overloaded|abort|No object/i.test(String(error)) && error,
      );
      await first.detach();
      assert.deepEqual([committed, await status(id), ...events], [false, "ACTIVE", "book 1A"]);

      await using second = await client.open(id, tools);
      assert.ok((await run(second, scripted().model)).committed);
      assert.deepEqual(events, ["book 1A", "mail"]);
    });
  }

  test(`${how}: an approval pauses the run, and a later request finishes it`, async () => {
    const id = randomUUID();
    const { events, tools } = airline();
    const needsApproval = ["book"];
    const first = await client.open(id, tools);
    const { committed, result } = await run(first, scripted(work).model, { needsApproval });
    await first.detach();
    assert.deepEqual([committed, await status(id), ...events], [false, "ACTIVE"]);

    const { approvalId } =
      (await result.content).find((part) => part.type === "tool-approval-request") ?? assert.fail();
    const messages: ModelMessage[] = [
      ...(await result.responseMessages),
      { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved: true }] },
    ];
    await using second = await client.open(id, airline(events).tools);
    assert.ok((await run(second, scripted().model, { needsApproval, messages })).committed);
    assert.deepEqual(events, ["book 1A", "mail"]);
  });

  test(`${how}: redo_step is no way around an approval`, async () => {
    const { events, tools } = airline();
    const redo = call("redo_step", { step: 1, tool: "book", arguments: { seat: "1A" } });
    await using tx = await client.open(randomUUID(), tools);
    const { model } = scripted({ calls: [call("mail")] }, { calls: [redo] });
    assert.deepEqual([(await run(tx, model, { needsApproval: ["book"] })).committed, ...events], [false]);
  });

  test(`${how}: an abort keeps the calls that wait from running`, async () => {
    const stop = new AbortController();
    const { events, book } = airline();
    const halt = tool({ name: "halt", do: () => stop.abort(), undo: String });
    await using tx = await client.open(randomUUID(), [halt, book]);
    const { model } = scripted({ calls: [call("halt"), call("book", { seat: "1A" })] });
    const ran = await run(tx, model, { abortSignal: stop.signal }).catch(() => undefined);
    await tx.detach();
    assert.deepEqual([ran?.committed ?? false, await status(tx.id), ...events], [false, "ACTIVE"]);
  });

  test(`${how}: a call that got no answer keeps a finished run from committing`, async (t) => {
    const { events, tools } = airline();
    await using tx = await client.open(randomUUID(), tools);
    const lose = () => t.mock.method(tx, "answer", () => Promise.reject(new Error("out of reach")), { times: 1 });
    await assert.rejects(run(tx, scripted(work, { ...work, before: lose }).model), /out of reach/);
    assert.deepEqual([await status(tx.id), ...events], ["ACTIVE", "book 1A"]);
  });
}

test("mistakes are refused", async () => {
  await client.transaction({}, (tx) => assert.rejects(adapt(tx as Turn), /client\.open/));
  await using tx = await client.open(randomUUID(), ["kv.put"]);
  await assert.rejects(adapt(tx, { needsApproval: ["kv.put"] }), /"kv\.put", and the model's tools are kv_put/);
});
