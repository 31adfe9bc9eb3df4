"""The API for asyncio. Each method is documented at its sync twin."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, Self, TypeVar, Unpack, overload

from ._answer import Answer, ToolInfo
from ._decision import Decision
from ._json import Arguments, Message
from ._node import BaseClient
from ._result import Result
from ._runner import LoopRunner
from ._saga import SagaSession
from ._server import Server
from ._session import BeginOptions, OpenOptions
from ._tool import Function, StepOptions, Tool, Tools
from ._transaction import AgentSession, CallOptions
from ._turn import TurnSession

T = TypeVar("T")
U = TypeVar("U")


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

    async def undo_step(self, step: int, reason: str = "") -> None:
        """See Transaction.undo_step."""
        await self._wait(self._session.undo_step(step, reason))


class AsyncTurn(AsyncTransaction):
    """See Turn."""

    _session: TurnSession

    @property
    def resumed(self) -> bool:
        """See Turn.resumed."""
        return self._session.resumed

    async def commit(self) -> None:
        """See Turn.commit."""
        await self._wait(self._session.commit(), shield=True)

    async def wait_for_decision(self, timeout: float | None = None) -> Decision:  # noqa: ASYNC109
        """See Turn.wait_for_decision."""
        return await self._wait(self._session.wait_for_decision(timeout))

    async def detach(self) -> None:
        """See Turn.detach."""
        await self._wait(self._session.detach(), shield=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.detach()


class _Opening:
    """What open returns: await it, or use it with `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, AsyncTurn]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, AsyncTurn]:
        return self._opening.__await__()

    async def __aenter__(self) -> AsyncTurn:
        self._turn = await self
        return self._turn

    async def __aexit__(self, *_: object) -> None:
        await self._turn.detach()


class AsyncSaga:
    """One run of a saga's code. It takes one step at a time."""

    def __init__(self, session: SagaSession, runner: LoopRunner) -> None:
        self._session, self._wait = session, runner.wait
        self.id = session.id

    @overload
    async def step(
        self,
        name: str,
        do: Callable[[], Awaitable[Result[T, U]] | Result[T, U]],
        undo: Callable[[U], object] | None = None,
        **options: Unpack[StepOptions],
    ) -> T: ...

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

    def open(
        self, id: str, tools: Tools | None = None, *, wait: float = 30, **options: Unpack[OpenOptions]
    ) -> _Opening:
        """See Client.open. Await it, or use it with `async with`."""
        return _Opening(self._open(id, tools, wait, options))

    async def _open(self, id: str, tools: Tools | None, wait: float, options: OpenOptions) -> AsyncTurn:
        runner = LoopRunner()
        session = TurnSession(self._node, runner, id, tools, wait, options)
        try:
            await runner.wait(session.open())
        except BaseException:
            await runner.wait(session.detach(), shield=True)
            raise
        return AsyncTurn(session, runner)

    async def serve(self, tools: Tools, agent: str | None = None) -> None:
        """See Client.serve. Each call is a task. Cancel it to stop it: the calls that are running then finish."""
        runner = LoopRunner()
        server = Server(self._node, runner, tools, agent)
        try:
            await runner.wait(server.run())
        finally:
            await runner.wait(server.finish(), shield=True)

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
