/** A scripted model, so that the example needs no key. It prints the first line of what each tool call told it. */

import { MockLanguageModelV3 } from "ai/test";

type Content = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>["content"][number];

function call(toolCallId: string, toolName: string, input: object): Content {
  return { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) };
}

const script: Content[][] = [
  [call("call_1", "get_order", { order_id: "ord_17" }), call("call_2", "get_order", { order_id: "ord_71" })],
  [call("call_3", "book_pickup", { order_id: "ord_17" })],
  [call("call_4", "refund", { order_id: "ord_17" })],
  [{ type: "text", text: "We will collect the lamp, and refund it." }],
];

export const model = new MockLanguageModelV3({
  doGenerate: ({ prompt }) => {
    const last = prompt.at(-1);
    for (const part of last?.role === "tool" ? last.content : []) {
      if (part.type === "tool-result" && part.output.type === "text")
        console.log("tool:", part.output.value.split("\n")[0]);
    }
    const turn = prompt.filter(({ role }) => role === "assistant").length;
    return Promise.resolve({
      content: script[turn] ?? [],
      finishReason: { unified: turn < script.length - 1 ? "tool-calls" : "stop", raw: undefined },
      usage: {
        inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 0, text: 0, reasoning: 0 },
      },
      warnings: [],
    });
  },
});
