"""One turn at a transaction that outlives this process."""

import math
from typing import cast

from ._decision import Decision
from ._errors import EndedError, NodeError, UndeliveredError
from ._node import Node
from ._runner import Runner
from ._session import BeginOptions, OpenOptions, Policy
from ._tool import Tools, check_options
from ._transaction import AgentSession


class TurnSession(AgentSession):
    _keeps_work = True

    def __init__(
        self, node: Node, runner: Runner, id: str, tools: Tools | None, wait: float, options: OpenOptions
    ) -> None:
        if not isinstance(id, str):
            raise TypeError(f"open needs an id that is a string, by which a later turn resumes, and not {id!r}")
        if not wait >= 0:
            raise ValueError(f"wait must be 0 seconds or more, and not {wait!r}")
        check_options(options, OpenOptions)
        policy: Policy = {"idle_timeout_secs": 0, **options.get("policy", {})}
        begin = cast(BeginOptions, {**options, "policy": policy})
        if tools is not None:
            begin["tools"] = tools
        super().__init__(node, runner, id, begin)
        self._patience = wait
        self.resumed = False

    async def open(self) -> None:
        try:
            self.resumed = await self.hold.begin_turn(self._begin, self._patience)
        except NodeError as error:
            if error.code == "already_exists":
                raise EndedError(str(error), error.code) from None
            raise
        self.hold.serve()
        self._open = True

    async def detach(self) -> None:
        async with self._queue.turn():  # Cutting a commit short would leave doubt.
            await self.hold.leave()

    async def commit(self) -> None:
        try:
            await super().commit()
        finally:
            await self._leave_if_ended()

    async def wait_for_decision(self, patience: float | None) -> Decision:
        if patience is not None and not patience >= 0:
            raise ValueError(f"timeout must be 0 seconds or more, or None, and not {patience!r}")
        try:
            decision = await self.decision(math.inf if patience is None else patience)
            self._open = decision.outcome in ("rejected", "returned")
        except UndeliveredError:
            self._open = False
            raise
        finally:
            await self._leave_if_ended()
        return decision

    async def go_back(self, reason: str, to_step: int | None) -> None:
        await super().go_back(reason, to_step)
        await self._leave_if_ended()

    async def _leave_if_ended(self) -> None:
        if not self._open:
            await self.detach()
