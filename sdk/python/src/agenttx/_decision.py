"""What came of a commit that awaited approval."""

from dataclasses import dataclass
from typing import Literal

from ._errors import AgentTxError, UndeliveredError, describe_delivery
from ._json import Message

Outcome = Literal["committed", "rejected", "returned", "ended"]

_CONTENT = {
    "committed": "A person approved the transaction, and it is committed.",
    "rejected": "A person rejected the commit. The held calls were dropped, and the other steps stand. The reason: {}",
    "returned": "A person approved the transaction, but it could not be committed: {}",
    "ended": "The transaction has ended without a commit, and was undone: {}",
}


@dataclass(frozen=True)
class Decision:
    """What came of a commit that awaited approval."""

    outcome: Outcome
    """After "rejected", or "returned" for an approval that could not be carried out, the transaction is open."""
    reason: str = ""
    """The person's, or what failed, or why it ended."""
    by: str = ""
    """Who approved the commit or rejected it."""

    @property
    def committed(self) -> bool:
        return self.outcome == "committed"

    @property
    def content(self) -> str:
        """The same for a model."""
        return _CONTENT[self.outcome].format(self.reason)


def awaits_approval(state: Message) -> bool:
    """Report whether a transaction waits for a person, or for the calls that one has approved."""
    return state.get("status") == "AWAITING_APPROVAL" or is_approved(state)


def is_approved(state: Message) -> bool:
    return state.get("status") == "COMMITTING" and state.get("approval", {}).get("event") == "APPROVED"


def is_undone(state: Message) -> bool:
    return state.get("status") in ("ROLLED_BACK", "FAILED")


def rejection(state: Message) -> str:
    """Return why a person has rejected the latest commit, or nothing."""
    approval = state.get("approval", {})
    return str(approval["reason"]) if approval.get("event") == "REJECTED" else ""


def decision_in(state: Message) -> Decision | None:
    """Return the decision that InspectTransaction shows, or None if it is still to come."""
    id, approval = state["transactionId"], state.get("approval", {})
    reason, by = approval.get("reason", ""), approval.get("by", "")
    if state["status"] == "COMMITTED":
        decision = Decision("committed", reason, by)
        if deliveries := state.get("undelivered"):
            raise UndeliveredError(id, list(map(describe_delivery, deliveries)), decision)
        return decision
    if is_undone(state):
        return Decision("ended", state.get("endReason", "no reason was given"))
    if state["status"] not in ("ACTIVE", "IDLE"):
        return None
    if rejection(state):
        return Decision("rejected", reason, by)
    if approval.get("event") == "RETURNED":
        return Decision("returned", reason)
    raise AgentTxError(f"transaction {id!r} does not await approval: commit it first, and again after any change")
