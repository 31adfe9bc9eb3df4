"""The hold: this process's right to run one transaction's functions."""

import asyncio
import contextlib
import time

from ._calls import LONG_POLL_MS, PARTING, CallLoop
from ._errors import AgentTxError, BusyError, NodeError, has_code
from ._json import Message
from ._node import Node
from ._runner import Runner

_LONGEST_WAIT_MS = 50_000  # Of one request. The node, like many proxies, allows a minute.


class Hold(CallLoop):
    """Keeps the hold, and runs the calls that the node hands out."""

    def __init__(self, node: Node, runner: Runner, transaction_id: str, *, resumable: bool) -> None:
        super().__init__(node, runner, transaction_id, reports_kept=1)
        self._resumable = resumable
        self._kept = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._server: asyncio.Task[None] | None = None
        self._asked = self._is_turn = False

        self.busy = asyncio.Lock()
        """Locked while a function runs, other than a look-up beside others."""
        self.failed_undos: dict[str, float] = {}
        """By the call's key, the time of each undo whose latest try failed."""
        self.latest_output = (0, "")
        """The latest step that a function completed, and its output."""

    async def begin(self, request: Message) -> bool:
        """Begin or resume the transaction, and wait for any other holder to let go. Return True if it is new."""
        reply = begun = await self._node.send("BeginTransaction", self._names | request)
        self._asked = True
        while not reply.get("held"):
            reply = await self._node.send("HoldTransaction", self._names | {"waitMs": LONG_POLL_MS})
        await self._start_keeping()
        return bool(begun.get("held"))

    async def begin_turn(self, request: Message, wait: float) -> bool:
        """Like begin, but raise BusyError after this many seconds. Return True if it was open already."""
        deadline = time.monotonic() + wait
        while True:
            left_ms = max(deadline - time.monotonic(), 0) * 1000
            try:
                wait_ms = round(min(left_ms, _LONGEST_WAIT_MS))
                begun = await self._node.send("BeginTransaction", self._names | request | {"waitMs": wait_ms})
                break
            except BusyError:
                if left_ms <= _LONGEST_WAIT_MS:
                    raise
        self._asked = self._is_turn = True
        await self._start_keeping()
        return bool(begun.get("resumed"))

    async def _start_keeping(self) -> None:
        self._keeper = asyncio.create_task(self._keep())
        # Code that keeps the interpreter's lock could keep that request from leaving.
        await self._kept.wait()

    def serve(self) -> None:
        """Start asking the node for calls, unless that has started."""
        if self._keeper and not self._server:
            self._server = asyncio.create_task(self._take_calls())

    async def leave(self) -> None:
        """Release, but first see out any call that the node has handed over, or it would be in doubt."""
        try:
            if self._server and not (self._over or self.reason):
                async with self.busy:
                    self._server.cancel()
                await asyncio.wait([self._server])
                # A call comes again if its reply or its report was cut off.
                self._server = asyncio.create_task(self._take_calls(wait_ms=0))
                await asyncio.wait([self._server])
        finally:
            await self.release()

    async def release(self) -> None:
        """Stop, wait for the function that is running, and let go."""
        self.stop(AgentTxError("the transaction was closed in this process"))
        try:
            if self._server:
                await asyncio.wait([self._server])
            if self._asked and not self._over:
                self._asked = False
                # If this is lost, the hold lapses.
                with contextlib.suppress(NodeError, TimeoutError):
                    await asyncio.wait_for(self._node.send("KeepHold", self._names | {"release": True}), PARTING)
        finally:
            if self._keeper:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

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

    async def _next_call(self, request: Message) -> Message | None:
        with contextlib.suppress(TimeoutError):  # A node that is out of reach has no call for one who leaves.
            async with asyncio.timeout(None if request["waitMs"] else PARTING):
                return (await self.unless_stopped(lambda: self._node.send("NextCall", request))).get("call")
        return None

    async def _run(self, call: Message) -> Message:
        step, name = call.get("stepId", 0), call["toolName"]
        if self.reason:
            raise self.reason
        if self._is_turn and name not in self.functions and not call.get("undo"):
            # Only a saga's own step comes to a turn that lacks it. To stop would leave it in doubt.
            return {"outcome": "CALL_OUTCOME_REFUSED", "error": f"{name!r} is a saga's step: run the saga again"}
        invocation = self._invocation(call)
        finished = asyncio.wrap_future(invocation.report)
        async with contextlib.nullcontext() if call.get("alongside") else self.busy:
            self._runner.start(invocation)
            try:
                await self.unless_stopped(lambda: asyncio.wait([finished]))
            except Exception:
                if not invocation.report.cancel():
                    self._runner.cancel(invocation)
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
