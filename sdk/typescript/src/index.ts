/** Transactions and resumable sagas for AI agents' tool calls. */

export { Client } from "./client.js";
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
} from "./errors.js";
export { Held } from "./held.js";
export { parse, stringify } from "./json.js";
export { ref } from "./ref.js";
export { withUndoData } from "./result.js";
export { tool } from "./tool.js";

export type { Answer, ToolCall } from "./answer.js";
export type { Residue } from "./api.js";
export type { Decision } from "./decision.js";
export type { Stored } from "./json.js";
export type { ClientOptions } from "./node.js";
export type { Ref, WithRefs } from "./ref.js";
export type { OutputOf, UndoDataOf, WithUndoData } from "./result.js";
export type { Saga } from "./saga.js";
export type { ServeOptions } from "./serve.js";
export type { BeginOptions, Policy } from "./session.js";
export type { Action, Arguments, CallContext, Tool, ToolDefinition, ToolInfo } from "./tool.js";
export type { CallOptions, Transaction, TransactionOptions } from "./transaction.js";
export type { OpenOptions, Turn, WaitOptions } from "./turn.js";
