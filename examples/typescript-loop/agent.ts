/** An agent's loop on stock gRPC and agenttx.proto alone. */

import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { Client, credentials } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";

interface Replies {
  BeginTransaction: { transactionId: string; nextStepId: number };
  ExecuteStep: Record<"status" | "outputJson" | "message" | "abortReason", string> & {
    nextStepId: number;
    contextReset: boolean;
    constraints: string[];
  };
  CommitTransaction: { stepsCommitted: number };
}

const proto = fileURLToPath(new URL("../../proto/agenttx/v1/agenttx.proto", import.meta.url));
const service = loadSync(proto, { enums: String, defaults: true })["agenttx.v1.AgentTxService"] as ServiceDefinition;
const node = new Client(process.env.AGENTTX_LISTEN_ADDR ?? "127.0.0.1:50051", credentials.createInsecure());

function send<Name extends keyof Replies>(name: Name, request: object): Promise<Replies[Name]> {
  const { path, requestSerialize, responseDeserialize } = service[name] as ServiceDefinition[string];
  return new Promise((resolve, reject) => {
    node.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error, reply) => {
      if (error) reject(error);
      else resolve(reply as Replies[Name]);
    });
  });
}

type Model = Iterable<[tool: string, args: object]>;

/** Stands in for a model. In each attempt it adds a customer, and then bills the next of its guesses. */
function* model(...guesses: string[]): Model {
  const id = randomUUID(); // Keeps these rows apart from those of earlier runs.
  for (const guess of guesses) {
    yield ["record.insert", { table: "customers", id: `ada-${id}` }];
    const fields = { customer_id: `${guess}-${id}` };
    yield ["record.insert", { table: "invoices", id, fields, references: { customer_id: "customers" } }];
  }
}

async function run(calls: Model): Promise<void> {
  // With no backtracking, the first failure is a reset and the second an abort.
  const policy = { maxLocalDepth: 0, maxGlobalResets: 1 };
  const { transactionId, nextStepId } = await send("BeginTransaction", { agentId: "billing", policy });
  let stepId = nextStepId;
  let context: string[] = []; // What a real model would be shown.

  for (const [toolName, args] of calls) {
    const reply = await send("ExecuteStep", { transactionId, stepId, toolName, argumentsJson: JSON.stringify(args) });
    if (reply.status === "STEP_STATUS_FAILED") {
      console.log(`step ${stepId} failed for good: ${reply.abortReason}`);
      return;
    }
    if (reply.status === "STEP_STATUS_SUCCESS") {
      console.log(`step ${stepId} succeeded`);
      context.push(reply.outputJson);
    } else if (reply.contextReset) {
      context = reply.constraints;
      console.log(`step ${stepId} failed, starting again with only ${JSON.stringify(context)}`);
    } else {
      console.log(`step ${stepId} failed, back to step ${reply.nextStepId}`);
      context.push(reply.message);
    }
    stepId = reply.nextStepId;
  }

  const { stepsCommitted } = await send("CommitTransaction", { transactionId });
  console.log(`committed ${stepsCommitted} steps`);
}

await run(model("bob", "eve"));
await run(model("bob", "ada"));
node.close();
