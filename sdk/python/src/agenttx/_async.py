"""The API for asyncio. Each method is documented at its sync twin."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar, Unpack, overload

from ._answer import Answer, ToolInfo
from ._json import Arguments, Message
from ._node import BaseClient
from ._runner import LoopRunner
from ._saga import SagaSession
from ._session import BeginOptions
from ._tool import Function, StepOptions, Tool
from ._transaction import AgentSession, CallOptions

T = TypeVar("T")


class AsyncTransaction:
    """An open transaction. Tasks may share it: their calls queue."""

    def __init__(self, session: AgentSession, runner: LoopRunner) -> None:
        self._session, self._wait = session, runner.wait
        self.id = session.id

    async def tools(self) -> list[ToolInfo]:
        """See Transaction.tools."""
        return await self._wait(self._session.tools())

    async def call(
        self, tool: str | Tool[..., Any], arguments: Arguments = None, **options: Unpack[CallOptions]
    ) -> Any:
        """See Transaction.call."""
        return await self._wait(self._session.call(tool, arguments, options))

    async def answer(
        self, id: str | None, tool: str, arguments: Arguments = None, **options: Unpack[CallOptions]
    ) -> Answer:
        """See Transaction.answer."""
        return (await self.answer_all([(id, tool, arguments)], **options))[0]

    async def answer_all(
        self, calls: Iterable[tuple[str | None, str, Arguments]], **options: Unpack[CallOptions]
    ) -> list[Answer]:
        """See Transaction.answer_all."""
        return await self._wait(self._session.answer(list(calls), options))

    async def rollback(self, reason: str = "", *, to_step: int | None = None) -> None:
        """See Transaction.rollback."""
        await self._wait(self._session.go_back(reason, to_step))


class AsyncSaga:
    """One run of a saga's code. It takes one step at a time."""

    def __init__(self, session: SagaSession, runner: LoopRunner) -> None:
        self._session, self._wait = session, runner.wait
        self.id = session.id

    @overload
    async def step(
        self,
        name: str,
        do: Callable[[], Awaitable[T]],
        undo: Callable[[T], object] | None = None,
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    async def step(
        self, name: str, do: Callable[[], T], undo: Callable[[T], object] | None = None, **options: Unpack[StepOptions]
    ) -> T: ...

    async def step(
        self,
        name: str,
        do: Callable[[], object],
        undo: Callable[[Any], object] | None = None,
        **options: Unpack[StepOptions],
    ) -> Any:
        """See Saga.step. do and undo run on the event loop, and what they return is awaited if it can be."""
        with self._session.guard():
            return await self._wait(self._session.step(Function(name, do, undo, options)))

    async def call(self, name: str, tool: str, arguments: Arguments = None, *, literal: bool = True) -> Any:
        """See Saga.call."""
        with self._session.guard():
            return await self._wait(self._session.call(name, tool, arguments, literal=literal))


class AsyncClient(BaseClient):
    """A client of one node. It belongs to no one event loop."""

    @contextlib.asynccontextmanager
    async def transaction(
        self, id: str | None = None, **options: Unpack[BeginOptions]
    ) -> AsyncIterator[AsyncTransaction]:
        """See Client.transaction. Cancelling the block undoes everything."""
        runner = LoopRunner()
        session = AgentSession(self._node, runner, id, options)
        try:
            await runner.wait(session.open())
            yield AsyncTransaction(session, runner)
        except BaseException as error:
            await runner.wait(session.end(error), shield=True)
            raise
        await runner.wait(session.end(None), shield=True)

    async def run(
        self, id: str, body: Callable[[AsyncSaga], Awaitable[T]], **options: Unpack[BeginOptions]
    ) -> T | None:
        """See Client.run. Cancelling it cancels the function that is running, and leaves the saga open."""
        runner = LoopRunner()
        session = SagaSession(self._node, runner, id, options)
        try:
            if not await runner.wait(session.open()):
                return None
            with session.running_code():
                session.result = await body(AsyncSaga(session, runner))
            result: T | None = await runner.wait(session.finish())
            return result
        finally:
            await runner.wait(session.hold.release(), shield=True)

    async def request(self, method: str, request: Message | None = None) -> Message:
        """See Client.request."""
        return await LoopRunner().wait(self._node.request(method, request or {}))
