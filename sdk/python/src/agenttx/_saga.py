"""One run of a saga."""

import asyncio
import collections
import contextlib
import inspect
import json
import math
from collections.abc import Iterator
from typing import Any

from ._answer import succeeded
from ._decision import awaits_approval, is_approved, is_undone, rejection
from ._errors import (
    AgentTxError,
    AwaitingApproval,
    Halt,
    NodeError,
    RolledBack,
    StepError,
    Suspended,
    UndeliveredError,
    changed,
    command,
    describe_delivery,
    has_code,
    refused_by_node,
    summary,
)
from ._held import Held
from ._json import Arguments, Message
from ._node import Node
from ._result import has_copy
from ._runner import Runner
from ._session import BeginOptions, Policy, Session, blocks
from ._tool import Function

# Allows for a step that was queued behind a dead holder's call, and then for the undo of that call.
_MAX_REFUSALS = 3


class _Undoing(AgentTxError):
    """Halts a saga's code when its transaction is being undone."""


class SagaSession(Session):
    def __init__(self, node: Node, runner: Runner, id: str, options: BeginOptions) -> None:
        policy: Policy = {"idle_timeout_secs": 0, **options.get("policy", {}), "on_failure": "report"}
        super().__init__(node, runner, id, {**options, "policy": policy}, resumable=True)
        self.result: Any = None
        self._escaped: Exception | None = None
        self._halted: BaseException | None = None  # Once set, it decides the run, whatever the code does.
        self._stepping = asyncio.Lock()
        self._names: set[str] = set()
        self._stored: collections.deque[Message] = collections.deque()  # Steps that the code has yet to reach.
        self._next = 1  # A failed step does not use up a number.
        self._undoing = False  # It was being undone when this run began, or was rejected.
        self._reason = "resumed"  # For that rollback.
        self._unfinished = False  # A step that an earlier run began may still wait for this one.

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Surround a step on the caller's side. Whatever is not its own failure ends this run."""
        try:
            yield
        except StepError:
            raise
        except BaseException as error:
            self._halted = self._halted or error
            if isinstance(error, Exception):
                raise Halt(f"saga {self.id!r} takes no more steps in this run: {summary(self._halted)}") from error
            raise

    @contextlib.contextmanager
    def running_code(self) -> Iterator[None]:
        """Surround the saga's code, and keep its error for finish. Only an interrupt leaves, even a swallowed one."""
        try:
            yield
        except Exception as error:
            self._escaped = error
        except BaseException as error:
            # A halt may come wrapped by a task group. One that is not this saga's belongs to an outer saga.
            wrapped = isinstance(error, BaseExceptionGroup) and not error.split((Halt, Exception))[1]
            if not (self._halted and (wrapped or isinstance(error, Halt))):
                raise
        if isinstance(self._halted, KeyboardInterrupt | SystemExit):
            raise self._halted
        if inspect.iscoroutine(self.result):
            self.result.close()
            raise TypeError("the saga's code returned a coroutine: await it, with agenttx.AsyncClient")

    async def open(self) -> bool:
        """Take the hold and read what earlier runs did. Return False if one of them has committed."""
        try:
            if not await self.begin_holding():
                await self._read_earlier_runs()
        except NodeError as error:
            await self._verdict(error)
            return False
        return True

    async def _read_earlier_runs(self) -> None:
        replies: dict[object, Message] = {}
        for step in await self.steps():
            # A crash is never a step's stored reply, and nor is the run of a step that was held.
            if not step.get("failure", {}).get("interrupted"):
                replies.setdefault(step.get("callId", step["sequence"]), step)
        self._stored.extend(replies.values())
        # Asked after the steps, so that one that is undone among them is not taken to stand.
        begun = await self.begin()
        self._undoing, self._unfinished = begun.get("ending", False), begun.get("status") == "EXECUTING"
        self._undo_if_rejected(await self.state())

    def _undo_if_rejected(self, state: Message) -> None:
        """Fixed code cannot act on a person's reason, and must not commit without the steps that were dropped."""
        if reason := rejection(state):
            self._undoing, self._reason = True, f"a person rejected it: {reason}"

    async def step(self, function: Function) -> Any:
        if function.name in self.hold.functions and function.name not in self._names:
            raise AgentTxError(f"step {function.name!r} has the name of a tool")
        request = {"callId": function.name, "toolName": function.name, "tool": function.declaration}
        output = await self._step(request, None, function)
        if function.declaration["kind"] == "TOOL_KIND_READ_ONLY":
            del self.hold.functions[function.name]  # It will not be asked for again, and may hold on to much.
        if isinstance(output, Held):
            function.always_copies = True
            self.wrapped_steps.add(output.step)
            return output
        if has_copy(output):
            self.wrapped_steps.add(self._next - 1)
        try:
            return function.result(output)
        except ValueError as unfit:
            raise AgentTxError(f"the result of step {function.name!r} does not fit its type: {unfit}") from None

    async def call(self, name: str, tool: str, arguments: Arguments, *, literal: bool) -> Any:
        request = {"callId": name, "toolName": tool, "literal": literal}
        output = await self._step(request, arguments, None)
        return output if isinstance(output, Held) else json.loads(output or "null")

    async def _step(self, request: Message, arguments: Arguments, function: Function | None) -> str | Held:
        name = request["callId"]
        if stop := self._halted or self.hold.reason:
            raise AgentTxError(summary(stop))
        if self._stepping.locked():
            raise AgentTxError(f"step {name!r} began during another step: a saga takes one at a time")
        if not name:
            raise AgentTxError("a step needs a name")
        if name in self._names:
            raise AgentTxError(f"the step name {name!r} is used twice: in a loop, put the item's id in the name")
        self._names.add(name)
        if function:
            self.hold.functions[name] = function
        if self._stored:
            return self._recall(name, request["toolName"])
        if self._undoing:
            raise _Undoing("it is being undone")
        async with self._stepping:
            return await self._execute(request, arguments)

    def _recall(self, name: str, tool: str) -> str | Held:
        """Return what the next step of an earlier run returned."""
        stored = self._stored.popleft()
        if stored.get("callId") != name:
            raise changed(f"step {stored['stepId']} was {stored.get('callId')!r} and is now {name!r}")
        if stored["toolName"] != tool:
            raise changed(f"step {name!r} called {stored['toolName']!r} and now calls {tool!r}")
        if (failure := stored.get("failure")) is not None:
            raise StepError(name, failure.get("error", ""), failure.get("hint", ""), failure.get("category", ""))
        if stored["state"] not in ("COMPLETED", "HELD", "APPROVED") and not self._undoing:
            raise AgentTxError(
                f"another caller has undone step {name!r}: undo the rest with {command('rollback', self.id)}"
            )
        self._next = stored["stepId"] + 1
        return Held(stored["stepId"]) if stored.get("held") else str(stored.get("outputJson", ""))

    async def _execute(self, request: Message, arguments: Arguments) -> str | Held:
        # With its number, the node refuses the step if another has taken its place.
        request |= {"stepId": self._next, "onFailure": "report"}
        self._unfinished, refusals = False, 0
        while True:
            try:
                reply = await self.execute(self.with_arguments(request, arguments))
            except NodeError as error:
                if error.code != "failed_precondition" or (refusals := refusals + 1) > _MAX_REFUSALS:
                    raise
                await self.settle(blocks)
                continue
            async with self.hold.busy:  # A function that is over its time may still be at work.
                pass
            if succeeded(reply):
                self._next = reply["nextStepId"]
                return Held(reply["stepId"]) if reply.get("held") else str(reply.get("outputJson", ""))
            # An interrupted reply is that of a holder that died. The step is still to run.
            if not reply.get("interrupted"):
                text, hint, category = (reply.get(name, "") for name in ("error", "cleanHint", "errorCategory"))
                raise StepError(request["callId"], text, hint, category)

    async def finish(self) -> Any:
        """Commit and return the code's result, or raise RolledBack, Suspended, AwaitingApproval or UndeliveredError."""
        if self._stepping.locked():
            self._halted = self._halted or AgentTxError("the code ended during a step: await each step")
            async with self._stepping:  # Cutting it short would leave it in doubt.
                pass
        try:
            effects = await self._commit(self._escaped)
        except _Undoing:
            await self._undo(self._escaped)
        except Exception as error:
            if isinstance(error, AwaitingApproval) and error.transaction_id == self.id:
                raise AwaitingApproval(self.id, self.result) from self._escaped
            # Someone else may have asked for a rollback, which needs this run's undos.
            if refused_by_node(error) and await self._is_ending():
                await self._undo(None)
            else:
                await self._verdict(error)
        else:
            if effects:
                raise UndeliveredError(self.id, effects, self.result)
        return self.result

    async def _commit(self, escaped: Exception | None) -> list[str]:
        """Return the effects that have not left."""
        if stop := self._halted or self.hold.reason:
            raise stop if isinstance(stop, Exception) else AgentTxError(summary(stop))
        if self._undoing:
            raise _Undoing
        if escaped and (isinstance(escaped, Suspended | AwaitingApproval) or has_code(escaped, "unavailable")):
            raise escaped
        if self._stored:
            # The undos of the steps that it did not reach are not known.
            before = f"before step {self._stored[0].get('callId')!r} of an earlier run"
            if escaped:
                raise AgentTxError(f"the code failed {before}, so nothing was undone: {summary(escaped)}") from escaped
            raise changed(f"it ended {before}")
        if escaped:
            await self.raise_if_awaiting()
            raise _Undoing
        if self._unfinished and (begun := await self.begin()).get("status") == "EXECUTING":
            # A commit would wait behind that step, and cut short the run that finishes it.
            raise changed(f"it ended before step {begun.get('nextStepId')}, which an earlier run began")
        state = await self.settle_for_commit()
        if is_approved(state):
            # The approved steps are this run's to make. If that ends the saga, the verdict says how.
            with contextlib.suppress(UndeliveredError):
                await self.decision(math.inf)
            state = await self.state()
        if awaits_approval(state):
            raise AwaitingApproval(self.id)
        self._undo_if_rejected(state)
        if self._undoing:
            raise _Undoing
        if state.get("nextStepId") != self._next:
            raise NodeError("another caller has added or undone steps", "failed_precondition")
        return await self.send_commit({})

    async def _is_ending(self) -> bool:
        with contextlib.suppress(NodeError):
            return bool((await self.begin()).get("ending"))
        return False

    async def _undo(self, escaped: Exception | None) -> None:
        # In a saga that was being undone already, the reason that counts is the stored one.
        escaped = None if self._undoing else escaped
        try:
            await self.rollback(summary(escaped) if escaped else self._reason)
        except AgentTxError as error:
            if not escaped:
                return await self._verdict(error)
            raise Suspended(
                f"saga {self.id!r} is suspended while it is undone after: {summary(escaped)}: {error}"
            ) from error
        if not escaped:
            return await self._verdict(_Undoing("it is being undone"))
        raise RolledBack(f"saga {self.id!r} was rolled back: {summary(escaped)}") from escaped

    async def _verdict(self, error: Exception) -> None:
        """Raise what the error that stopped this run means, unless the saga turns out to have committed."""
        state: Message = {}
        if isinstance(error, _Undoing) or refused_by_node(error):
            with contextlib.suppress(NodeError):
                state = await self.state()
        if deliveries := state.get("undelivered"):  # Only a commit makes them.
            raise UndeliveredError(self.id, list(map(describe_delivery, deliveries)), self.result) from None
        if state.get("status") == "COMMITTED":
            return
        if is_undone(state) or (state and isinstance(error, _Undoing)):
            reason = state.get("endReason", "no reason was given")
            raise RolledBack(f"saga {self.id!r} was rolled back: {reason}") from None
        raise Suspended(f"saga {self.id!r} is suspended: {summary(error)}") from error
