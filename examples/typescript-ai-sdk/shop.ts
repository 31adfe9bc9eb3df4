/** A shop's tools. In place of calling services, they print what they do. */

import { Refused, tool } from "agenttx";
import { z } from "zod";

const input = z.object({ order_id: z.string() });
const orders = new Map([["ord_17", { item: "lamp", cents: 4900 }]]);

export const tools = [
  tool({
    name: "get_order",
    description: "Look up an order.",
    input,
    readOnly: true,
    do: ({ order_id }) => {
      const order = orders.get(order_id);
      if (!order) throw new Refused(`order_id '${order_id}' not found`);
      return order;
    },
  }),
  tool({
    name: "book_pickup",
    description: "Have an order collected from the customer.",
    input,
    locks: "order:${args.order_id}",
    do: ({ order_id }) => {
      console.log(`shop: pickup booked for ${order_id}`);
      return { pickup_id: "pick_1" };
    },
    undo: ({ pickup_id }) => console.log(`shop: ${pickup_id} cancelled`),
  }),
  tool({
    name: "refund",
    description: "Pay an order back.",
    input,
    deferred: true,
    do: ({ order_id }) => console.log(`shop: ${order_id} refunded`),
  }),
];
