"""The errors that this package raises, and those with which a function marks its own."""

import re
from typing import Any

from ._answer import Answer
from ._json import Message

TRACE = "Traceback (most recent call last):"


class AgentTxError(Exception):
    """The base of the errors that this package raises."""


class NodeError(AgentTxError):
    """The node refused a request, or could not be reached."""

    code: str
    """The API's code, such as "not_found" or "unavailable"."""

    def __init__(self, message: str, code: str = "unknown") -> None:
        super().__init__(message)
        self.code = code


class BusyError(NodeError):
    """Another caller kept the transaction for as long as open would wait. Nothing has changed."""


class EndedError(NodeError):
    """The transaction with this id has ended, and never runs again. The message says how it ended."""


class ConflictError(NodeError):
    """A commit met another transaction's change. Nothing was undone, and the message is fit for a model."""

    transaction_id: str
    """The transaction, which is still open."""
    stale_step: int
    """The step to send again with replaces."""

    def __init__(self, message: str, code: str = "unknown", transaction_id: str = "", stale_step: int = 0) -> None:
        super().__init__(message, code)
        self.transaction_id, self.stale_step = transaction_id, stale_step


class StepError(AgentTxError):
    """A step failed. It does not wrap a function's own error, as a resumed saga has only the text of that."""

    step: str
    """The name of a saga's step, or else of the tool."""
    text: str
    """The start of the tool's own error, with secrets masked."""
    hint: str
    """One line on what to do."""
    category: str
    """The kind of failure, such as "missing_record"."""
    answer: Answer | None
    """Which steps the failure undid, and the text for a model. None in a saga."""

    def __init__(
        self, step: str, text: str = "", hint: str = "", category: str = "", answer: Answer | None = None
    ) -> None:
        super().__init__(step)
        self.step, self.text, self.hint, self.category, self.answer = step, text, hint, category, answer
        if trace := text.partition(TRACE)[2]:
            self.add_note(f"In the step: {TRACE}{trace}")

    def __str__(self) -> str:
        return f"step {self.step!r} failed: {self.text.partition(TRACE)[0].strip() or self.hint}"


class ResidueError(AgentTxError):
    """Something may remain that should not: a call that is in doubt or cannot be undone, or an undo that failed."""

    def __init__(self, transaction_id: str, residue: list[Message]) -> None:
        super().__init__(transaction_id, residue)
        self.transaction_id, self.residue = transaction_id, residue

    def __str__(self) -> str:
        problems = "; ".join(map(_describe, self.residue))
        if any(left.get("needsPerson") for left in self.residue):
            advice = "check what happened, undo it by hand, and"
        else:
            advice = "resume it to try the undo again, or undo it by hand and"
        return f"{problems}; {advice} run {command('resolve', self.transaction_id)}"


class UndeliveredError(AgentTxError):
    """The transaction is committed, and some of its staged effects have not left. Nothing was undone."""

    effects: list[str]
    """A line for each effect, with the reason."""
    result: Any
    """What a saga's code, or a graph, returned if it ran in this process."""

    def __init__(self, transaction_id: str, effects: list[str], result: Any = None) -> None:
        super().__init__(transaction_id, effects)
        self.transaction_id, self.effects, self.result = transaction_id, effects, result

    def __str__(self) -> str:
        id = self.transaction_id
        return (
            f"transaction {id!r} is committed, but not all of its effects have left: {'; '.join(self.effects)}. "
            f"Do not repeat its work: watch {command('inspect', id)}, "
            f"and settle a parked effect with {command('resolve', id)} and --retry or --drop"
        )


class AwaitingApproval(AgentTxError):
    """The commit waits for a person. Nothing is committed yet, and nothing was undone."""

    result: Any
    """What a saga's code returned."""

    def __init__(self, transaction_id: str, result: Any = None) -> None:
        super().__init__(transaction_id)
        self.transaction_id, self.result = transaction_id, result

    def __str__(self) -> str:
        id = self.transaction_id
        return (
            f"transaction {id!r} is not committed yet: it awaits approval, or the calls that were approved. "
            f"Do not repeat its work: {command('diff', id)} shows a person what to decide"
        )


class RolledBack(AgentTxError):
    """A saga was undone, and never runs again. The error that escaped in this run, if any, is its __cause__."""


class Suspended(AgentTxError):
    """A saga stopped and is still open. Running it again resumes it. The reason is its __cause__."""


class Halt(BaseException):
    """Unwinds a saga's code. Like KeyboardInterrupt, it passes `except Exception`."""


class Refused(Exception):
    """Raised by a tool's function: nothing happened, and another try would not help."""


class Retry(Exception):
    """Raised by a tool's function: nothing happened, and another try may help."""


class Unknown(Exception):
    """Raised by a tool's function: the effect may have happened."""


def changed(how: str) -> AgentTxError:
    """Return the error for code that does not match the steps of an earlier run."""
    return AgentTxError(f"the code has changed: {how}")


def has_code(error: BaseException, *codes: str) -> bool:
    """Report whether the node answered with one of these codes."""
    return isinstance(error, NodeError) and error.code in codes


def refused_by_node(error: BaseException) -> bool:
    """Report whether error comes from the state that the transaction is in."""
    return has_code(error, "already_exists", "not_found", "failed_precondition", "aborted")


def summary(error: BaseException) -> str:
    """Return an error's message, after its type unless it is one of ours."""
    if isinstance(error, AgentTxError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def command(verb: str, transaction_id: str) -> str:
    """Return a command for a person, with a placeholder for an id that is not safe to paste into every shell."""
    plain = re.fullmatch(r"\w[\w.:/@-]*", transaction_id, re.ASCII)
    return f"`agenttx {verb} {transaction_id if plain else 'ID'}`"


def describe_delivery(delivery: Message) -> str:
    state = "is parked" if delivery.get("parked") else "has not left"
    why = delivery.get("error", "it waits for its turn")
    return f"step {delivery.get('stepId')} ({delivery.get('name')}) {state}: {why}"


def _describe(left: Message) -> str:
    subject = f"step {left['stepId']} ({left.get('toolName')!r})" if "stepId" in left else "the transaction"
    return f"{subject} is {'in doubt' if left.get('needsPerson') else 'not undone'}: {left.get('problem', '')!r}"
