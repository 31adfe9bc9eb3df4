/** The parts of agenttx.proto's replies that this package reads. The node leaves out zero values. */

export interface Begun {
  nextStepId?: number;
  status?: string;
  ending?: boolean;
  held?: boolean;
  resumed?: boolean;
}

export interface StepReply {
  status: "STEP_STATUS_SUCCESS" | "STEP_STATUS_ROLLBACK_TRIGGERED" | "STEP_STATUS_FAILED";
  strategy?: string;
  stepId?: number;
  nextStepId?: number;
  outputJson?: string;
  message?: string;
  replayOffer?: string;
  error?: string;
  cleanHint?: string;
  errorCategory?: string;
  constraints?: string[];
  contextReset?: boolean;
  interrupted?: boolean;
  repeated?: boolean;
  held?: boolean;
  causeStep?: number;
  causeIsGuess?: boolean;
  offer?: { replaces?: number };
  undone?: { stepId: number }[];
  replayed?: { stepId: number; name?: string; outputJson?: string; held?: boolean }[];
  replayStopped?: string;
}

export interface StepRecord {
  sequence: number;
  stepId: number;
  toolName: string;
  callId?: string;
  state: string;
  held?: boolean;
  outputJson?: string;
  outputContinues?: boolean;
  failure?: { error?: string; hint?: string; category?: string; interrupted?: boolean };
}

/** Something that may remain and should not. */
export interface Residue {
  stepId?: number;
  toolName?: string;
  problem?: string;
  /** The node will not try again: only `agenttx resolve` clears it. */
  needsPerson?: boolean;
  /** The transaction may go on meanwhile. */
  goesOn?: boolean;
  /** The key that the call was sent with. */
  key?: string;
}

export interface Delivery {
  stepId: number;
  name: string;
  parked?: boolean;
  error?: string;
}

export interface Story {
  status: string;
  nextStepId?: number;
  endReason?: string;
  steps?: StepRecord[];
  residue?: Residue[];
  undelivered?: Delivery[];
  approval?: { event?: string; by?: string; reason?: string };
  nextPageToken?: string;
}

export interface Call {
  id: string;
  toolName: string;
  undo?: boolean;
  askApproval?: boolean;
  stepId?: number;
  argumentsJson?: string;
  resultJson?: string;
  key: string;
  undoKey: string;
  timeoutMs?: number;
  alongside?: boolean;
}

export interface Replies {
  BeginTransaction: Begun;
  ExecuteStep: StepReply;
  CommitTransaction: { dispatchErrors?: string[]; awaitingApproval?: boolean };
  RollbackTransaction: { rolledBack?: boolean };
  InspectTransaction: Story;
  ListTools: { tools?: { name: string; description?: string; inputSchemaJson?: string }[] };
  HoldTransaction: { held?: boolean };
  KeepHold: object;
  NextCall: { call?: Call };
  ReportCall: object;
}
