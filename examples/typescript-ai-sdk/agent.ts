/** An AI SDK agent whose tool calls run in a transaction. */

import { Client, type ToolInfo, type Transaction, tool } from "agenttx";
import { dynamicTool, generateText, jsonSchema, stepCountIs, type ToolSet } from "ai";
import { z } from "zod";
import { model } from "./model.js";

const customers = new Map([["cus_17", "Ada"]]);
const orders = new Map<number, object>();
let lastOrder = 0;

const createOrder = tool({
  name: "create_order",
  description: "Order an item for a customer.",
  input: z.object({ customer_id: z.string(), item: z.string() }),
  do: (order) => {
    orders.set(++lastOrder, order);
    return { order_id: lastOrder, customer_id: order.customer_id };
  },
  undo: ({ order_id }) => orders.delete(order_id),
});

const getCustomer = tool({
  name: "get_customer",
  description: "Look up a customer.",
  input: z.object({ customer_id: z.string() }),
  readOnly: true,
  do: ({ customer_id }) => {
    if (!customers.has(customer_id)) throw new Error(`customer_id '${customer_id}' not found`);
    return { name: customers.get(customer_id) };
  },
});

/** Offers tools to the AI SDK, with each call going through the transaction. */
function through(tx: Transaction, tools: ToolInfo[]): ToolSet {
  const offer = ({ name, description, schema }: ToolInfo) =>
    dynamicTool({
      description,
      inputSchema: jsonSchema(schema),
      execute: async (input, { toolCallId }) =>
        (await tx.answer({ id: toolCallId, tool: name, arguments: input })).content,
    });
  return Object.fromEntries(tools.map((info) => [info.name, offer(info)]));
}

const tools = [createOrder, getCustomer];
await new Client().transaction({ tools }, async (tx) => {
  const prompt = "Order a lamp for customer 17.";
  const { text, finishReason } = await generateText({
    model,
    prompt,
    tools: through(tx, tools),
    stopWhen: stepCountIs(10),
  });
  // The block would commit the steps that stand, also if the model was cut off.
  if (finishReason !== "stop") throw new Error(`the model did not finish: ${finishReason}`);
  console.log(`ai: ${text}`);
});
console.log("committed:", JSON.stringify([...orders.values()]));
