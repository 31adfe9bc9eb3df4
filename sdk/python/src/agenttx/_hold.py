"""The hold: this process's right to run one transaction's functions."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import AgentTxError, NodeError, changed, has_code
from ._invoke import Invocation, lost_output
from ._json import Message
from ._node import LONGEST_PAUSE, Node
from ._runner import Runner
from ._tool import Function

T = TypeVar("T")

_LONG_POLL_MS = 25_000
_PARTING = 2  # For how many seconds a holder that stops still tries to tell the node something.
_MAX_RIDING_BYTES = 32 << 10  # The largest report that goes with a NextCall. The node never refuses one so small.


class Hold:
    """Keeps the hold, and runs the calls that the node hands out."""

    def __init__(self, node: Node, runner: Runner, transaction_id: str, *, resumable: bool) -> None:
        self._node, self._runner, self._resumable = node, runner, resumable
        self._names = {"transactionId": transaction_id, "holder": str(uuid.uuid4())}
        self._poll = self._names | {"waitMs": _LONG_POLL_MS}
        self._stopped, self._kept = asyncio.Event(), asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._server: asyncio.Task[None] | None = None
        self._asked = False
        self._over = False  # The node has no more calls to hand out.

        self.functions: dict[str, Function] = {}
        self.reason: Exception | None = None
        """Why the functions must stop, once they must."""
        self.busy = asyncio.Lock()
        """Locked while a function runs."""
        self.failed_undos: dict[str, float] = {}
        """By the call's key, the time of each undo whose latest try failed."""
        self.latest_output = (0, "")
        """The latest step that a function completed, and its output."""

    async def begin(self, request: Message) -> bool:
        """Begin or resume the transaction, and wait for any other holder to let go. Return True if it is new."""
        reply = begun = await self._node.send("BeginTransaction", self._names | request)
        self._asked = True
        while not reply.get("held"):
            reply = await self._node.send("HoldTransaction", self._poll)
        self._keeper = asyncio.create_task(self._keep())
        # Code that keeps the interpreter's lock could keep that request from leaving.
        await self._kept.wait()
        return bool(begun.get("held"))

    def serve(self) -> None:
        """Start asking the node for calls, unless that has started."""
        if self._keeper and not self._server:
            self._server = asyncio.create_task(self._serve())

    def stop(self, reason: Exception) -> None:
        self.reason = self.reason or reason
        self._stopped.set()

    async def release(self) -> None:
        """Stop, wait for the function that is running, and let go."""
        self.stop(AgentTxError("the transaction was closed in this process"))
        try:
            if self._server:
                await self._server
            if self._asked and not self._over:
                # If this is lost, the hold lapses.
                with contextlib.suppress(NodeError, TimeoutError):
                    await asyncio.wait_for(self._node.send("KeepHold", self._names | {"release": True}), _PARTING)
        finally:
            if self._keeper:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

    async def unless_stopped(self, start: Callable[[], Awaitable[T]], grace: float = 0) -> T:
        """Do some work, but give it up this many seconds after the functions must stop."""
        if self.reason and not grace:
            raise self.reason
        work, stopped = asyncio.ensure_future(start()), asyncio.create_task(self._stopped.wait())
        try:
            await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                await asyncio.wait([work], timeout=grace)
            if self.reason and (not work.done() or work.exception()):
                raise self.reason
            return work.result()
        finally:
            stopped.cancel()
            work.cancel()
            work.add_done_callback(lambda _: work.cancelled() or work.exception())  # It is of no more interest.

    async def _keep(self) -> None:
        try:
            await self._node.send("KeepHold", self._names, on_sent=self._kept.set)
            self._over = True
        except Exception as error:
            self._end(error)
        finally:
            self._kept.set()

    def _end(self, error: Exception) -> None:
        """Take in the answer after which the node will hand this holder no call."""
        if has_code(error, "not_found"):
            self._over = True
        elif has_code(error, "failed_precondition"):
            self.stop(NodeError(f"the hold on the transaction was lost: {error}", "failed_precondition"))
        else:
            self.stop(error)

    async def _serve(self) -> None:
        last: Message = {}
        riding = None  # The last report, if it is to go with the next request.
        try:
            while not self._over:
                call, riding = await self._next_call(riding), None
                if not call:
                    continue
                # A call comes again until its report is taken, and must not run again.
                if call["id"] != last.get("id"):
                    last = {"id": call["id"]} | await self._run(call)
                    if len(json.dumps(last)) <= _MAX_RIDING_BYTES:
                        riding = last
                        continue
                await self._deliver(last)
        except Exception as error:
            if riding and self.reason and not self._over:
                with contextlib.suppress(Exception):  # The hold has stopped, so nobody would hear of a failure.
                    await self._deliver(riding)
            self._end(error)

    async def _next_call(self, report: Message | None) -> Message | None:
        reply = await self.unless_stopped(lambda: self._node.send("NextCall", self._poll | {"report": report}))
        return reply.get("call")

    async def _run(self, call: Message) -> Message:
        step, name = call.get("stepId", 0), call["toolName"]
        if self.reason:
            raise self.reason
        if name not in self.functions:
            raise changed(f"step {step} was {name!r}, and this run has no such function")
        invocation = Invocation(self.functions[name], call)
        finished = asyncio.wrap_future(invocation.report)
        async with self.busy:
            self._runner.start(invocation)
            try:
                await self.unless_stopped(lambda: asyncio.wait([finished]))
            except Exception:
                if not invocation.report.cancel():
                    self._runner.cancel()
                    await asyncio.wait([finished])
        if invocation.report.cancelled() or (invocation.interrupt and self._resumable):
            self.stop(AgentTxError(f"step {name!r} was interrupted"))
        report = {} if invocation.report.cancelled() else invocation.report.result()
        succeeded = report.get("outcome") == "CALL_OUTCOME_OK"
        if self.reason and not succeeded:
            # Being stopped is no failure of the step. The node sees an interruption.
            raise self.reason
        if not call.get("undo"):
            self.latest_output = step, report.get("outputJson", "")
        elif succeeded:
            self.failed_undos.pop(call["key"], None)
        else:
            self.failed_undos[call["key"]] = time.monotonic()
        return report

    async def _deliver(self, report: Message) -> None:
        """This outlasts an interrupt by a moment, so that a function that finished is not left in doubt."""
        await self.unless_stopped(lambda: self._send_until_taken(report), _PARTING)

    async def _send_until_taken(self, report: Message) -> None:
        while True:
            try:
                await self._node.send("ReportCall", self._names | report)
                return
            except NodeError as error:
                if error.code == "invalid_argument" and report.get("outputJson"):
                    report |= lost_output(str(error))
                elif error.code == "resource_exhausted":
                    await asyncio.sleep(LONGEST_PAUSE)
                else:
                    raise
