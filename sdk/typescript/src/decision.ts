/** What came of a commit that awaited approval. */

import type { Story } from "./api.ts";
import { AgentTxError, describeDelivery, quote, UndeliveredError } from "./errors.ts";

/** What came of a commit that awaited approval. */
export interface Decision {
  /** After "rejected", or "returned" for an approval that could not be carried out, the transaction is open. */
  outcome: "committed" | "rejected" | "returned" | "ended";
  committed: boolean;
  /** The person's, or what failed, or why it ended. */
  reason: string;
  /** Who approved the commit or rejected it. */
  by: string;
  /** The same for a model. */
  content: string;
}

/** Reports whether a transaction waits for a person, or for the calls that one has approved. */
export function awaitsApproval(state: Story): boolean {
  return state.status === "AWAITING_APPROVAL" || isApproved(state);
}

export function isApproved({ status, approval }: Story): boolean {
  return status === "COMMITTING" && approval?.event === "APPROVED";
}

export function isUndone(state?: Story): boolean {
  return state?.status === "ROLLED_BACK" || state?.status === "FAILED";
}

/** Returns the decision that InspectTransaction shows, or undefined if it is still to come. */
export function decisionIn(id: string, state: Story): Decision | undefined {
  const { event, reason, by } = state.approval ?? {};
  if (state.status === "COMMITTED") {
    const committed = decision("committed", reason, by);
    if (state.undelivered) throw new UndeliveredError(id, state.undelivered.map(describeDelivery), committed);
    return committed;
  }
  if (isUndone(state)) return decision("ended", state.endReason ?? "no reason was given");
  if (state.status !== "ACTIVE" && state.status !== "IDLE") return undefined;
  if (event === "REJECTED") return decision("rejected", reason, by);
  if (event === "RETURNED") return decision("returned", reason);
  throw new AgentTxError(
    `transaction ${quote(id)} does not await approval: commit it first, and again after any change`,
  );
}

function decision(outcome: Decision["outcome"], reason = "", by = ""): Decision {
  const content = {
    committed: "A person approved the transaction, and it is committed.",
    rejected: `A person rejected the commit. The held calls were dropped, and the other steps stand. The reason: ${reason}`,
    returned: `A person approved the transaction, but it could not be committed: ${reason}`,
    ended: `The transaction has ended without a commit, and was undone: ${reason}`,
  }[outcome];
  return { outcome, committed: outcome === "committed", reason, by, content };
}
