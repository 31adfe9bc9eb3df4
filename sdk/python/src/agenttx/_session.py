"""What transactions and sagas share: one transaction, as this process sees it."""

import asyncio
import contextlib
import re
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Literal, TypedDict

from pydantic.alias_generators import to_camel

from ._answer import own_step
from ._decision import Decision, awaits_approval, decision_in, is_approved, is_undone
from ._errors import AwaitingApproval, NodeError, ResidueError, refused_by_node
from ._hold import Hold
from ._json import Arguments, Message, encode, escaped
from ._node import FIRST_PAUSE, LONGEST_PAUSE, Node
from ._ref import into_value, spell
from ._runner import Runner
from ._tool import Tool, Tools, check_options, checked_tools

_QUICK_RETRIES = 2  # For how many seconds to wait for the node to try a failed undo again.
_DECISION_PAUSE = 1  # The longest between two looks at a transaction that awaits approval.
_NEXT_CALL = 2  # For how many seconds the next approved call is waited for, whatever the timeout.
_LARGEST_PAGE = 10_000
_MAX_REASON = 1 << 10
_OMITTED = re.compile(r'\{"omitted_bytes": ?\d+\}')


class Policy(TypedDict, total=False):
    """Overrides the node's settings for one transaction."""

    max_local_depth: int
    max_global_resets: int
    replay_budget_factor: float
    idle_timeout_secs: int
    on_failure: Literal["rewind", "report"]
    on_conflict: Literal["keep", "abort"]
    approval: bool


class OpenOptions(TypedDict, total=False):
    """Sets up a transaction."""

    agent: str
    """The agent's name, for `agenttx list` and serve."""
    metadata: Mapping[str, str]
    """The caller's own labels. `agenttx list` shows the one named "goal"."""
    policy: Policy


class BeginOptions(OpenOptions, total=False):
    """Sets up a transaction's block or a saga."""

    tools: Tools
    """Functions that its steps can call, and names of the node's tools. If given, a model can call only these."""


class Session:
    """Its coroutines run on the protocol's loop."""

    def __init__(self, node: Node, runner: Runner, id: str, options: BeginOptions, *, resumable: bool) -> None:
        if not id:
            raise ValueError("the transaction's id is empty")
        check_options(options, BeginOptions)
        tools = checked_tools(options.get("tools", ()))
        functions = [tool for tool in tools if isinstance(tool, Tool)]
        self.id = id
        self.wrapped_steps: set[int] = set()
        """The steps whose output is stored under "value", beside an exact copy."""
        self._node, self._runner = node, runner
        self.hold = Hold(node, runner, id, resumable=resumable)
        self.hold.functions |= {tool.name: tool for tool in functions}
        self._begin: Message = {
            "agentId": options.get("agent", ""),
            "metadata": dict(options.get("metadata", {})),
            "policy": {to_camel(name): value for name, value in options.get("policy", {}).items()},
            "tools": [tool.declaration for tool in functions],
        }
        if "tools" in options:
            self._begin["modelTools"] = {"names": [tool if isinstance(tool, str) else tool.name for tool in tools]}

    async def send(self, method: str, request: Message, *, repeatable: bool = True) -> Message:
        return await self._node.send(method, {"transactionId": self.id} | request, repeatable=repeatable)

    async def ask(self, method: str, request: Message, *, repeatable: bool = True) -> Message:
        """Make a request for which the node may need this process's functions, and give it up if they cannot run."""
        self.hold.serve()
        return await self.hold.unless_stopped(lambda: self.send(method, request, repeatable=repeatable))

    async def begin(self) -> Message:
        return await self.send("BeginTransaction", self._begin)

    async def begin_holding(self) -> bool:
        """Begin or resume, and take the hold. Return True if the transaction is new, and so has no steps."""
        return await self.hold.begin(self._begin)

    def with_arguments(self, request: Message, arguments: Arguments) -> Message:
        text = escaped(arguments) if isinstance(arguments, str) else encode({} if arguments is None else arguments)
        return request | spell(into_value(text, self.wrapped_steps), literal=request.get("literal", True))

    async def execute(self, request: Message) -> Message:
        """Run a step. The reply has the whole output, however large."""
        reply = await self.ask("ExecuteStep", request | {"requestId": str(uuid.uuid4())})
        if _OMITTED.fullmatch(reply.get("outputJson", "")):
            step, output = self.hold.latest_output
            # Reading a large output back reads every earlier one too.
            if not (output and step == request.get("stepId")):
                stored = [s for s in await self.steps() if s["stepId"] == own_step(reply) and "failure" not in s]
                output = stored[-1]["outputJson"]
            reply["outputJson"] = output
        return reply

    async def state(self) -> Message:
        """Return the status and the residue."""
        return await self.send("InspectTransaction", {"pageSize": 1})

    async def steps(self) -> list[Message]:
        """Return every step that was tried, with its output in one piece."""
        steps: list[Message] = []
        page: Message = {"nextPageToken": ""}
        while "nextPageToken" in page:
            page = await self.send(
                "InspectTransaction", {"pageSize": _LARGEST_PAGE, "pageToken": page["nextPageToken"]}
            )
            for step in page.get("steps", []):
                if steps and steps[-1].get("outputContinues") and steps[-1]["sequence"] == step["sequence"]:
                    steps[-1]["outputJson"] += step.get("outputJson", "")
                else:
                    steps.append(step)
        return steps

    async def send_commit(self, request: Message) -> list[str]:
        """Commit and return the effects that have not left, or raise AwaitingApproval."""
        reply = await self.ask("CommitTransaction", request)
        if reply.get("awaitingApproval"):
            raise AwaitingApproval(self.id)
        return list(reply.get("dispatchErrors", []))

    async def raise_if_awaiting(self) -> None:
        """Keep an error in the code from undoing what an earlier commit has put before a person."""
        if awaits_approval(await self.ask("InspectTransaction", {"pageSize": 1})):
            raise AwaitingApproval(self.id)

    async def decision(self, patience: float) -> Decision:
        """Run the approved calls as they come, until there is a decision or the time is up."""
        deadline, pause, progress = time.monotonic() + patience, FIRST_PAUSE, None
        while True:
            state = await self.ask("InspectTransaction", {"pageSize": 1})
            if state["status"] == "NEEDS_ATTENTION":
                state = await self.settle(blocks)
            if decision := decision_in(state):
                return decision
            # To leave just as the node hands out a call would put that call in doubt.
            if is_approved(state) and (self.hold.busy.locked() or progress != self.hold.latest_output):
                deadline, progress = max(deadline, time.monotonic() + _NEXT_CALL), self.hold.latest_output
            if (left := deadline - time.monotonic()) <= 0:
                raise AwaitingApproval(self.id)
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _DECISION_PAUSE)

    async def rollback(self, reason: str, to_step: int = 0) -> None:
        """Undo, or raise ResidueError. It is no error that everything has been undone already."""
        request = {"reason": escaped(reason[:_MAX_REASON]), "toStep": to_step}
        try:
            # A second partial rollback would undo the steps that others sent meanwhile.
            reply = await self.ask("RollbackTransaction", request, repeatable=not to_step)
        except NodeError as error:
            with contextlib.suppress(NodeError):
                if not to_step and refused_by_node(error) and is_undone(await self.state()):
                    return
            raise
        if not reply.get("rolledBack"):
            await self.settle(lambda left: not to_step or blocks(left), patience=0)

    async def undo_only(self, step: int, reason: str) -> None:
        """Undo one step, or raise ResidueError."""
        reply = await self.ask("RollbackTransaction", {"reason": escaped(reason[:_MAX_REASON]), "onlyStep": step})
        if not reply.get("rolledBack"):
            await self.settle(blocks, patience=0)

    async def settle_for_commit(self) -> Message:
        """Also wait for a second undo, which nobody would run once this process has left."""
        return await self.settle(lambda left: blocks(left) or left.get("toolName") in self.hold.functions)

    async def settle(self, matters: Callable[[Message], bool], patience: float = _QUICK_RETRIES) -> Message:
        """Wait while this process can still clear residue that matters. Return the state, or raise ResidueError."""
        pause = FIRST_PAUSE
        while True:
            state = await self.ask("InspectTransaction", {"pageSize": 1})
            residue = list(filter(matters, state.get("residue", [])))
            if not residue:
                return state
            if not any(self._expects_undo(left, patience) for left in residue):
                raise ResidueError(self.id, residue)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _expects_undo(self, left: Message, patience: float) -> bool:
        if left.get("needsPerson") or left.get("toolName") not in self.hold.functions:
            return False
        failed_at = self.hold.failed_undos.get(left.get("key", ""))
        return failed_at is None or time.monotonic() - failed_at < patience


def blocks(residue: Message) -> bool:
    return not residue.get("goesOn")
