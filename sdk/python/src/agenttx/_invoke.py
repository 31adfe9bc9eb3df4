"""One try of a function, and the report on how it ended."""

import concurrent.futures
import contextlib
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar

from ._errors import Refused, Retry, Unknown, summary
from ._facts import facts_of
from ._json import Message, encode, escaped
from ._keys import Keys, using
from ._response import RETURN_THE_BODY, raise_if_failed, responses_in
from ._result import Result, shown, to_show
from ._tool import Function

_MAX_OUTPUT_BYTES = (8 << 20) - (1 << 10)
_MAX_ERROR = 8 << 10
_MAX_FRAMES = 10
_OUTCOMES = {Refused: "REFUSED", Retry: "RETRY", Unknown: "UNKNOWN"}

running: ContextVar["Invocation | None"] = ContextVar("agenttx_invocation", default=None)


class Invocation:
    """A call from the node, on its way to the caller's thread or event loop."""

    def __init__(self, function: Function, call: Message) -> None:
        self.function, self.call = function, call
        self.report: concurrent.futures.Future[Message] = concurrent.futures.Future()
        """Cancelling it keeps a function that has not begun from running."""
        self.interrupt: BaseException | None = None
        """What cut the function short, if that was no ordinary error."""
        self.result: object = None

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Report on the block, which runs the function and sets result. Only an interrupt leaves it."""
        token, outside = running.set(self), sys.exception()
        report: Message = {"outcome": "CALL_OUTCOME_UNKNOWN", "error": "the function was interrupted"}
        try:
            with using(Keys(self.call.get("key", ""), self.call.get("undoKey", ""))):
                yield
            if self.call.get("askApproval"):
                # The node fails the step for anything else, such as the None of a forgotten return.
                answer = self.result if isinstance(self.result, bool) else None
                report = {"outcome": "CALL_OUTCOME_OK", "outputJson": encode(answer)}
                return
            raise_if_failed(to_show(self.result))
            if isinstance(self.result, Result):
                raise_if_failed(self.result.for_undo)
            report = {"outcome": "CALL_OUTCOME_OK"} | (
                {} if self.call.get("undo") else _output(self.function, self.result)
            )
        except Exception as error:
            outcome = next((name for kind, name in _OUTCOMES.items() if isinstance(error, kind)), "UNSPECIFIED")
            facts = facts_of(error, self.call.get("argumentsJson", "{}"), outside)
            report = {"outcome": f"CALL_OUTCOME_{outcome}", "error": _explain(error), "facts": facts}
            if self.call.get("askApproval") and not isinstance(error, Retry):  # The function itself has not run.
                report = {"outcome": "CALL_OUTCOME_REFUSED", "error": f"the approval check failed: {report['error']}"}
        except BaseException as interrupt:
            self.interrupt = interrupt
            raise
        finally:
            running.reset(token)
            self.report.set_result(report)


def lost_output(why: str) -> Message:
    """Return the part of a report that says that the function succeeded, but its result cannot be stored."""
    return {"outputJson": "", "undoJson": "", "outputLost": True, "error": escaped(why[:_MAX_ERROR])}


def _output(function: Function, result: object) -> Message:
    is_response = bool(responses_in(to_show(result)))
    # The JSON of some responses lacks only the body. That does for a write, but not for a read.
    if is_response and function.declaration["kind"] == "TOOL_KIND_READ_ONLY":
        return lost_output(RETURN_THE_BODY)
    try:
        stored = function.stored(result, shown(to_show(result)))
    except Exception as unfit:
        return lost_output(RETURN_THE_BODY if is_response else summary(unfit))
    if (size := sum(len(text.encode()) for text in stored.values())) > _MAX_OUTPUT_BYTES:
        return lost_output(f"the result has {size} bytes, and the limit is 8 MiB")
    return stored


def _explain(error: Exception) -> str:
    """Put the error before its trace, since the node passes on only the start."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("agenttx.", "contextlib")):
        frames = frames.tb_next
    parts = traceback.format_exception(type(error), error, frames, limit=-_MAX_FRAMES) if frames else []
    return escaped("".join(part[:_MAX_ERROR] for part in [summary(error), "\n", *parts])[: 8 * _MAX_ERROR])
