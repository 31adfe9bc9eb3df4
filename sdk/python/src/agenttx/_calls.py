"""The loop that takes calls from the node, runs each once, and reports on it."""

import abc
import asyncio
import contextlib
import json
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import NodeError, changed
from ._invoke import Invocation, lost_output
from ._json import Message
from ._node import LONGEST_PAUSE, Node
from ._runner import Runner
from ._tool import Function

T = TypeVar("T")

LONG_POLL_MS = 25_000
PARTING = 2  # For how many seconds a process that stops still tries to tell the node something.
_MAX_RIDING_BYTES = 32 << 10  # The largest report that goes with a NextCall. The node never refuses one so small.


class CallLoop(abc.ABC):
    """What a hold and serve share. Its coroutines run on the protocol's loop."""

    def __init__(self, node: Node, runner: Runner, transaction_id: str, *, reports_kept: int) -> None:
        self._node, self._runner, self._reports_kept = node, runner, reports_kept
        self._names = {"transactionId": transaction_id, "holder": str(uuid.uuid4())}
        self._stopped = asyncio.Event()
        self._over = False  # The node has no more calls to hand out.
        self._alongside: dict[str, asyncio.Task[None]] = {}  # By the call's id, until its report is taken.
        self._reports: dict[str, Message] = {}  # On the latest calls, oldest first.

        self.functions: dict[str, Function] = {}
        self.reason: Exception | None = None
        """Why the loop must stop, once it must."""

    @abc.abstractmethod
    async def _next_call(self, request: Message) -> Message | None:
        """Complete and send a NextCall."""

    @abc.abstractmethod
    async def _run(self, call: Message) -> Message:
        """Run a call, and return the report on it."""

    @abc.abstractmethod
    def _end(self, error: Exception) -> None:
        """Take in an error of the loop or of a report."""

    def stop(self, reason: Exception) -> None:
        self.reason = self.reason or reason
        self._stopped.set()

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

    async def _take_calls(self, wait_ms: int = LONG_POLL_MS) -> None:
        """Without a wait, it ends when no call is due."""
        riding = None  # The last report, if it is to go with the next request.
        try:
            while not self._over:
                request = self._names | {"waitMs": wait_ms, "running": list(self._alongside), "report": riding}
                call, riding = await self._next_call(request), None
                if not call and not wait_ms:
                    break
                if not call or call["id"] in self._alongside:
                    continue
                if call.get("alongside"):
                    self._alongside[call["id"]] = asyncio.create_task(self._run_alongside(call))
                    continue
                again = call["id"] in self._reports
                report = await self._run_once(call)
                if not again and len(json.dumps(report)) <= _MAX_RIDING_BYTES:
                    riding = report
                else:
                    await self._deliver(report)
        except Exception as error:
            if riding and self.reason and not self._over:
                with contextlib.suppress(Exception):  # The loop has stopped, so nobody would hear of a failure.
                    await self._deliver(riding)
            self._end(error)
        await asyncio.gather(*self._alongside.values())

    async def _run_alongside(self, call: Message) -> None:
        try:
            await self._deliver(await self._run_once(call))
        except Exception as error:
            self._end(error)
        finally:
            del self._alongside[call["id"]]

    async def _run_once(self, call: Message) -> Message:
        """A call comes again until its report is taken, and must not run again."""
        id = call["id"]
        if id not in self._reports:
            self._reports[id] = {"id": id} | await self._run(call)
            if len(self._reports) > self._reports_kept:
                del self._reports[next(iter(self._reports))]
        return self._reports[id]

    def _invocation(self, call: Message) -> Invocation:
        name = call["toolName"]
        if name not in self.functions:
            raise changed(f"step {call.get('stepId', 0)} was {name!r}, and this run has no such function")
        return Invocation(self.functions[name], call)

    async def _deliver(self, report: Message) -> None:
        """This outlasts an interrupt by a moment, so that a function that finished is not left in doubt."""
        await self.unless_stopped(lambda: self._send_until_taken(report), PARTING)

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
