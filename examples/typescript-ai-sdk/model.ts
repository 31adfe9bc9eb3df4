/** A scripted model, so that the example needs no key. It prints what each tool call told it. */

import { MockLanguageModelV3 } from "ai/test";

type Content = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>["content"][number];

function call(toolCallId: string, toolName: string, input: object): Content {
  return { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) };
}

const script: Content[] = [
  call("call_1", "create_order", { customer_id: "cus_71", item: "lamp" }),
  call("call_2", "create_invoice", { customer_id: "cus_71", cents: 4900 }),
  call("call_3", "redo_step", {
    step: 1,
    tool: "create_order",
    arguments: { customer_id: "cus_17", item: "lamp" },
    update_copies: true,
  }),
  { type: "text", text: "I ordered a lamp for Ada, and billed her." },
];

export const model = new MockLanguageModelV3({
  doGenerate: ({ prompt }) => {
    const last = prompt.at(-1);
    for (const part of last?.role === "tool" ? last.content : []) {
      if (part.type === "tool-result" && part.output.type === "text") console.log(`tool: ${part.output.value}`);
    }
    const content = script.splice(0, 1);
    return Promise.resolve({
      content,
      finishReason: { unified: script.length > 0 ? "tool-calls" : "stop", raw: undefined },
      usage: {
        inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 0, text: 0, reasoning: 0 },
      },
      warnings: [],
    });
  },
});
