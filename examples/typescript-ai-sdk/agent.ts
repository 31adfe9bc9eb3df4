/** Each run of this program is one request of a conversation with an AI SDK agent. */

import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Client } from "agenttx";
import { adapt } from "agenttx/ai-sdk";
import { generateText, type ModelMessage, isStepCount } from "ai";
import { model } from "./model.ts";
import { tools } from "./shop.ts";

const file = "conversation.json";
const { id, messages } = existsSync(file)
  ? (JSON.parse(readFileSync(file, "utf8")) as { id: string; messages: ModelMessage[] })
  : { id: randomUUID(), messages: [{ role: "user", content: "The lamp is broken: order 17, or 71." } as const] };

await using tx = await new Client().open(id, tools, { metadata: { goal: "Return a lamp" } });
console.log(tx.resumed ? "resumed" : "began");
const agent = await adapt(tx, { needsApproval: ["refund"] });
const result = await generateText({ model, messages, tools: agent.tools, stopWhen: isStepCount(10) });

if (await agent.commitIfFinished(result)) {
  console.log(`ai: ${result.text}`);
  rmSync(file, { force: true });
} else {
  console.log("not finished, so nothing is committed");
  // A real application would ask a person.
  const content = result.content
    .filter((part) => part.type === "tool-approval-request")
    .map(({ approvalId }) => ({ type: "tool-approval-response", approvalId, approved: true }));
  const added = [...result.responseMessages, { role: "tool", content }];
  writeFileSync(file, JSON.stringify({ id, messages: [...messages, ...added] }));
}
