/** Transactions and resumable sagas for AI agents' tool calls. */

export { Client } from "./client.ts";
export {
  AgentTxError,
  AwaitingApproval,
  BusyError,
  ConflictError,
  NodeError,
  Refused,
  ResidueError,
  Retry,
  RolledBack,
  StepError,
  Suspended,
  UndeliveredError,
  Unknown,
} from "./errors.ts";
export { Held } from "./held.ts";
export { parse, stringify } from "./json.ts";
export { ref } from "./ref.ts";
export { withUndoData } from "./result.ts";
export { tool } from "./tool.ts";

export type { Answer, ToolCall } from "./answer.ts";
export type { Residue } from "./api.ts";
export type { Decision } from "./decision.ts";
export type { Stored } from "./json.ts";
export type { ClientOptions } from "./node.ts";
export type { Ref, WithRefs } from "./ref.ts";
export type { OutputOf, UndoDataOf, WithUndoData } from "./result.ts";
export type { Saga } from "./saga.ts";
export type { ServeOptions } from "./serve.ts";
export type { BeginOptions, Policy } from "./session.ts";
export type { Action, Arguments, CallContext, Tool, ToolDefinition, ToolInfo } from "./tool.ts";
export type { CallOptions, Transaction, TransactionOptions } from "./transaction.ts";
export type { OpenOptions, Turn, WaitOptions } from "./turn.ts";
