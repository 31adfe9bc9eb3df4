/** A program that only serves. It prints what it does, and its first refund meets an outage. */

import { once } from "node:events";
import { Client, Retry, tool } from "../src/index.ts";

let outage = true;
await new Client().serve([
  tool({ name: "book", do: () => ({ seat: "" }), undo: ({ seat }) => console.log(`cancel ${seat}`) }),
  tool({
    name: "refund",
    deferred: true,
    do: (_, { key }) => {
      if (outage) {
        outage = false;
        throw new Retry("the bank is still down");
      }
      console.log(`refund ${key}`);
    },
  }),
  tool({
    name: "slow",
    deferred: true,
    do: async () => {
      console.log("began");
      await once(process.stdin, "data");
    },
  }),
]);
