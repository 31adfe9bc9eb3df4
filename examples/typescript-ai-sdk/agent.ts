/** An AI SDK agent whose tool calls run in a transaction. */

import { Client, type ToolInfo, type Transaction, tool } from "agenttx";
import { dynamicTool, generateText, jsonSchema, stepCountIs, type ToolSet } from "ai";
import { z } from "zod";
import { model } from "./model.js";

const customers = new Map([["cus_17", "Ada"]]);
const orders = new Map<number, object>();
const invoices = new Map<number, object>();
let lastId = 0;

const createOrder = tool({
  name: "create_order",
  description: "Order an item for a customer.",
  input: z.object({ customer_id: z.string(), item: z.string() }),
  do: (order) => {
    orders.set(++lastId, order);
    return { order_id: lastId, customer_id: order.customer_id };
  },
  undo: ({ order_id }) => orders.delete(order_id),
});

const createInvoice = tool({
  name: "create_invoice",
  description: "Bill a customer.",
  input: z.object({ customer_id: z.string(), cents: z.int() }),
  do: (invoice) => {
    const name = customers.get(invoice.customer_id);
    if (!name) throw new Error(`customer_id '${invoice.customer_id}' not found`);
    invoices.set(++lastId, invoice);
    return { invoice_id: lastId, name };
  },
  undo: ({ invoice_id }) => invoices.delete(invoice_id),
});

/** Offers the transaction's tools to the AI SDK, with each call going through it. */
async function toolsOf(tx: Transaction): Promise<ToolSet> {
  const offer = ({ name, description, schema }: ToolInfo) =>
    dynamicTool({
      description,
      inputSchema: jsonSchema(schema),
      execute: async (input, { toolCallId }) =>
        (await tx.answer({ id: toolCallId, tool: name, arguments: input })).content,
    });
  return Object.fromEntries((await tx.tools()).map((info) => [info.name, offer(info)]));
}

await new Client().transaction({ tools: [createOrder, createInvoice] }, async (tx) => {
  const prompt = "Order a lamp for customer 17.";
  const { text, finishReason } = await generateText({
    model,
    prompt,
    tools: await toolsOf(tx),
    stopWhen: stepCountIs(10),
  });
  // The block would commit the steps that stand, also if the model was cut off.
  if (finishReason !== "stop") throw new Error(`the model did not finish: ${finishReason}`);
  console.log(`ai: ${text}`);
});
console.log("committed:", JSON.stringify([...orders.values(), ...invoices.values()]));
