"""A transaction whose steps an agent chooses."""

import json
import uuid
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from ._answer import Answer, ToolInfo, answer_from, succeeded
from ._errors import AgentTxError, AwaitingApproval, ConflictError, NodeError, StepError, UndeliveredError, summary
from ._held import Held
from ._json import Arguments, Message, escaped
from ._node import Node
from ._queue import CallQueue
from ._runner import Runner
from ._session import BeginOptions, Session
from ._tool import Tool, check_options

_BEHIND_REWIND = "an earlier call took steps back or was refused. Read that call's answer first."


class CallOptions(TypedDict, total=False):
    """Changes how one call runs."""

    on_failure: Literal["rewind", "report"]
    """With "report", a failure is just an answer, and no other step is undone."""
    replaces: int
    """Undo this step and the later ones, run in its place, and replay the rest, a failed call too."""
    update_copies: bool
    """Where a replayed call has an old value typed in, put in the new one instead of stopping there."""
    literal: bool
    """With False, ${steps.1.id} in a string is a reference. By default only a ref() is one."""
    replay: bool
    """If this call succeeds, run again the calls that the last jump or backtrack undid."""
    reasoning: str
    """The agent's own words, stored with the step."""


class AgentSession(Session):
    _keeps_work = False

    def __init__(self, node: Node, runner: Runner, id: str | None, options: BeginOptions) -> None:
        super().__init__(node, runner, str(uuid.uuid4()) if id is None else id, options, resumable=False)
        self._open = False
        self._queue = CallQueue()
        self._rewinds = self._failures = 0

    async def open(self) -> None:
        if self.hold.functions:
            await self.begin_holding()
            self.hold.serve()
        else:
            await self.begin()
        self._open = True

    async def end(self, escaped_error: BaseException | None) -> None:
        """End the block: commit, or undo everything after an error, an interrupt or a refused commit."""
        try:
            if escaped_error:
                await self._abandon(escaped_error)
            elif self._open:
                try:
                    await self.commit()
                except (ConflictError, AwaitingApproval):
                    raise  # The node keeps the work.
                except Exception as refusal:
                    await self._abandon(refusal)
                    raise
        finally:
            await self.hold.leave()

    async def _abandon(self, error: BaseException) -> None:
        try:
            if self._open:
                await self.raise_if_awaiting()
                await self.rollback(summary(error))
        except AgentTxError as failure:
            # Code that handles the first error would take everything to be undone.
            if isinstance(error, Exception) and failure is not error:
                raise failure from error
            error.add_note(f"Transaction {self.id!r} was not undone: {failure}")

    async def commit(self) -> None:
        failures = self._failures
        async with self._queue.turn():
            if failures != self._failures:
                raise AgentTxError("a call failed after the commit was asked for: wait for each call")
            if self.hold.functions:
                await self.settle_for_commit()
            effects = await self.send_commit({"careful": True, "keepWork": self._keeps_work})
            self._open = False
            if effects:
                raise UndeliveredError(self.id, effects)

    async def go_back(self, reason: str, to_step: int | None) -> None:
        if to_step is not None and to_step < 1:
            raise ValueError("steps count from 1: leave to_step out to end the transaction")
        async with self._queue.turn():
            await self.rollback(reason, to_step or 0)
            self._open = to_step is not None

    async def undo_step(self, step: int, reason: str) -> None:
        # The node would take 0 for the whole transaction.
        if type(step) is not int or step < 1:
            raise ValueError(f"undo_step needs a step's number, from 1, and not {step!r}")
        async with self._queue.turn():
            await self.undo_only(step, reason)

    async def tools(self) -> list[ToolInfo]:
        return [
            ToolInfo(t["name"], t.get("description", ""), json.loads(t.get("inputSchemaJson", '{"type": "object"}')))
            for t in (await self.send("ListTools", {"forModel": True})).get("tools", [])
        ]

    async def call(self, tool: str | Tool[..., Any], arguments: Arguments, options: CallOptions) -> Any:
        name = tool if isinstance(tool, str) else tool.name
        request, rewinds = self._request({"toolName": escaped(name)}, arguments, options), self._rewinds
        async with self._queue.turn([request]):
            await self._runner.yield_once()
            reply = await self._send(request, rewinds)
        if not succeeded(reply):
            text, hint, category = (reply.get(field, "") for field in ("error", "cleanHint", "errorCategory"))
            raise StepError(name, text, hint, category, answer_from("", reply))
        return Held(reply["stepId"]) if reply.get("held") else json.loads(reply.get("outputJson", "null"))

    async def answer(self, calls: Sequence[tuple[str | None, str, Arguments]], options: CallOptions) -> list[Answer]:
        requests = [
            self._request({"modelCallId": escaped(id or ""), "toolName": escaped(tool)}, arguments, options)
            for id, tool, arguments in calls
        ]
        rewinds = self._rewinds
        async with self._queue.turn(requests):
            await self._runner.yield_once()
            return [await self._answer(calls[i][0] or "", request, rewinds) for i, request in enumerate(requests)]

    async def _answer(self, id: str, request: Message, rewinds: int) -> Answer:
        try:
            return answer_from(id, await self._send(request, rewinds))
        except NodeError as error:
            if self.hold.reason or error.code not in ("failed_precondition", "invalid_argument"):
                raise
            return Answer(id, ok=False, content=f"This call was not run: {error}")

    def _request(self, names: Message, arguments: Arguments, options: CallOptions) -> Message:
        check_options(options, CallOptions)
        request = names | {
            "callId": str(uuid.uuid4()),  # Makes it safe to send again. A model's own id may name several calls.
            "careful": True,
            "onFailure": options.get("on_failure", ""),
            "replaces": options.get("replaces", 0),
            "updateCopies": options.get("update_copies", False),
            "literal": options.get("literal", True),
            "replay": options.get("replay", False),
            "rawContext": escaped(options.get("reasoning", "")),
        }
        return self.with_arguments(request, arguments)

    async def _send(self, request: Message, rewinds: int) -> Message:
        """Run the call whose turn it is, unless the transaction has gone back since it was made."""
        if rewinds != self._rewinds:
            raise NodeError(_BEHIND_REWIND, "failed_precondition")
        try:
            reply = await self.execute(request | {"upcoming": self._queue.take(request)})
        except NodeError as error:
            # A second redo_step behind a refused one would accept an offer that the model has not read.
            self._rewinds += error.code == "failed_precondition"
            raise
        # After undo_step the other steps keep their numbers and results, so the calls behind it still make sense.
        undid_one = request["toolName"] == "undo_step" and succeeded(reply)
        self._rewinds += _took_steps_back(reply) and not undid_one
        self._failures += not succeeded(reply)
        return reply


def _took_steps_back(reply: Message) -> bool:
    moved = reply.get("strategy", "ROLLBACK_STRATEGY_NONE") != "ROLLBACK_STRATEGY_NONE"
    return moved or "undone" in reply or "replayStopped" in reply
