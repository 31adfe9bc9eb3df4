"""Runs the undos, deferred calls and approved calls of transactions that nobody holds."""

import asyncio
import logging
import threading

from ._calls import PARTING, CallLoop
from ._errors import AgentTxError, NodeError, has_code, refused_by_node
from ._json import Message
from ._node import LONGEST_PAUSE, Node
from ._runner import Runner
from ._tool import Tool, Tools, checked_tools

_REPORTS_KEPT = 1024
_STOP_POLL = 0.1  # For how many seconds a request to stop may go unseen.
_PASSING = ("unavailable", "canceled", "deadline_exceeded", "resource_exhausted")

_log = logging.getLogger("agenttx")


class Server(CallLoop):
    def __init__(self, node: Node, runner: Runner, tools: Tools, agent: str | None) -> None:
        super().__init__(node, runner, "", reports_kept=_REPORTS_KEPT)
        # Names of the node's tools are passed over, so that the list given to open will do.
        self.functions = {tool.name: tool for tool in checked_tools(tools) if isinstance(tool, Tool)}
        if not self.functions:
            raise ValueError("serve needs at least one function")
        self._agent = agent or ""
        self._tools = [{"name": name, "kind": f.declaration["kind"]} for name, f in self.functions.items()]
        self._calls: asyncio.Task[None] | None = None
        self._out_of_reach = False

    async def run(self, stop: threading.Event | None = None) -> None:
        """Serve until stop is set, or raise the error that another try would meet too."""
        self._calls = asyncio.create_task(self._take_calls())
        while not (self._calls.done() or (stop and stop.is_set())):
            await asyncio.wait([self._calls], timeout=_STOP_POLL if stop else None)
        if self.reason:
            raise self.reason

    async def finish(self) -> None:
        """Take no more calls, and wait until those that run are reported."""
        self.stop(AgentTxError("serve was stopped"))
        if self._calls:
            await self._calls

    async def _next_call(self, request: Message) -> Message | None:
        request |= {"agentId": self._agent}
        if self.reason:
            return await self._last_call(request)
        try:
            reply = await self.unless_stopped(lambda: self._node.send("NextCall", request | {"tools": self._tools}))
        except Exception as error:
            if not self.reason:
                await self._outlast(error)
            return None
        self._out_of_reach = False
        return reply.get("call")

    async def _last_call(self, request: Message) -> Message | None:
        """Ask for no function. That keeps the running calls this process's, and brings one whose reply was cut off."""
        request |= {"waitMs": int(_STOP_POLL * 1000) if self._alongside else 0}
        call = None
        try:
            call = (await asyncio.wait_for(self._node.send("NextCall", request), PARTING)).get("call")
        except (NodeError, TimeoutError):
            await asyncio.sleep(_STOP_POLL)
        self._over = not (call or self._alongside)
        return call

    async def _run(self, call: Message) -> Message:
        invocation = self._invocation(call)
        self._runner.start(invocation)
        await asyncio.wait([asyncio.wrap_future(invocation.report)])
        if invocation.report.cancelled():
            return {"outcome": "CALL_OUTCOME_RETRY", "error": "the process stopped before the function began"}
        return invocation.report.result()

    async def _send_until_taken(self, report: Message) -> None:
        while True:
            try:
                return await super()._send_until_taken(report)
            except NodeError as error:
                if refused_by_node(error):  # It no longer waits for this try.
                    return None
                await self._outlast(error)

    async def _outlast(self, error: Exception) -> None:
        """Pause before another try, or raise an error that will not pass."""
        if not has_code(error, *_PASSING):
            raise error
        if not self._out_of_reach:
            _log.warning("serve is waiting for the node: %s", error)
        self._out_of_reach = True
        await asyncio.sleep(LONGEST_PAUSE)

    def _end(self, error: Exception) -> None:
        self.stop(error)
