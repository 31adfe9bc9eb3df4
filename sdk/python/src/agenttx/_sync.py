"""The API for sync code."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, Unpack, overload

from ._answer import Answer, ToolInfo
from ._decision import Decision
from ._json import Arguments, Message
from ._node import BaseClient
from ._result import Result
from ._runner import ThreadRunner
from ._saga import SagaSession
from ._server import Server
from ._session import BeginOptions, OpenOptions
from ._tool import Function, StepOptions, Tool, Tools
from ._transaction import AgentSession, CallOptions
from ._turn import TurnSession

T = TypeVar("T")
U = TypeVar("U")


class Transaction:
    """An open transaction. Threads may share it: their calls queue."""

    def __init__(self, session: AgentSession, runner: ThreadRunner) -> None:
        self._session, self._wait = session, runner.wait
        self.id = session.id

    def tools(self) -> list[ToolInfo]:
        """List what a model may call, with redo_step and undo_step, under names that models' APIs accept."""
        return self._wait(self._session.tools())

    def call(self, tool: str | Tool[..., Any], arguments: Arguments = None, **options: Unpack[CallOptions]) -> Any:
        """Run a tool as the next step, and return its output as plain JSON values.

        If it fails, raise StepError. Its answer says which step is the cause, and whether any were undone.
        If it is held for approval, return a Held.
        """
        return self._wait(self._session.call(tool, arguments, options))

    def answer(self, id: str | None, tool: str, arguments: Arguments = None, **options: Unpack[CallOptions]) -> Answer:
        """Run a model's tool call. A failure is an answer too.

        The id may be anything. A write that stands under the same id, tool and arguments is not run again.
        """
        return self.answer_all([(id, tool, arguments)], **options)[0]

    def answer_all(
        self, calls: Iterable[tuple[str | None, str, Arguments]], **options: Unpack[CallOptions]
    ) -> list[Answer]:
        """Answer a model's parallel calls in order, with neighbouring look-ups side by side.

        Those behind one that took steps back are not run, and say so.
        """
        return self._wait(self._session.answer(list(calls), options))

    def rollback(self, reason: str = "", *, to_step: int | None = None) -> None:
        """Undo everything and end the transaction, or undo to_step and later steps and stay open."""
        self._wait(self._session.go_back(reason, to_step))

    def undo_step(self, step: int, reason: str = "") -> None:
        """Undo one step and keep the later ones. If one of them depends on it, NodeError names it."""
        self._wait(self._session.undo_step(step, reason))


class Turn(Transaction):
    """This process's turn at a transaction that outlives it. Leaving its block only detaches."""

    _session: TurnSession

    @property
    def resumed(self) -> bool:
        """The transaction was open already."""
        return self._session.resumed

    def commit(self) -> None:
        """Commit the steps that stand. If the node refuses, as with ConflictError, the transaction stays open.

        UndeliveredError says that it is committed, and that some staged effects have not left.
        AwaitingApproval says that a person must decide first: see wait_for_decision.
        """
        self._wait(self._session.commit())

    def wait_for_decision(self, timeout: float | None = None) -> Decision:
        """Wait for what comes of a commit that awaits approval, and run the approved calls of this turn's functions.

        Raises:
            AwaitingApproval: The timeout, in seconds, is over. The request stands.
            UndeliveredError: It is committed, and some staged effects have not left. Its result is the decision.
        """
        return self._wait(self._session.wait_for_decision(timeout))

    def detach(self) -> None:
        """Wait for the calls under way, and leave the transaction open for the next turn."""
        self._wait(self._session.detach())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


class Saga:
    """One run of a saga's code. It takes one step at a time."""

    def __init__(self, session: SagaSession, runner: ThreadRunner) -> None:
        self._session, self._wait = session, runner.wait
        self.id = session.id

    @overload
    def step(
        self,
        name: str,
        do: Callable[[], Result[T, U]],
        undo: Callable[[U], object] | None = None,
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    def step(
        self, name: str, do: Callable[[], T], undo: Callable[[T], object] | None = None, **options: Unpack[StepOptions]
    ) -> T: ...

    def step(
        self,
        name: str,
        do: Callable[[], object],
        undo: Callable[[Any], object] | None = None,
        **options: Unpack[StepOptions],
    ) -> Any:
        """Run do once, under a name that is unique in the saga, and return its stored result.

        If it fails, raise StepError, which the code may handle. undo is given the stored
        result. It may run more than once, and in a later process that never ran do.
        If the step is held for approval, return a Held, in every run.
        """
        with self._session.guard():
            return self._wait(self._session.step(Function(name, do, undo, options)))

    def call(self, name: str, tool: str, arguments: Arguments = None, *, literal: bool = True) -> Any:
        """Like step, for a tool of the node or one given to run. literal is as for a transaction's call."""
        with self._session.guard():
            return self._wait(self._session.call(name, tool, arguments, literal=literal))


class Client(BaseClient):
    """A client of one node. Threads may share it."""

    @contextlib.contextmanager
    def transaction(self, id: str | None = None, **options: Unpack[BeginOptions]) -> Iterator[Transaction]:
        """Open a block that commits when it ends, and undoes everything when an error or an interrupt escapes.

        An open transaction with this id is resumed. If something cannot be undone, ResidueError is raised.
        If the node refuses the commit, as after a repair that was left unfinished, everything is undone too.
        UndeliveredError says that it is committed, and that some staged effects have not left.
        AwaitingApproval says that it stays open for a person to decide: open it to wait for that.
        """
        runner = ThreadRunner()
        session = AgentSession(self._node, runner, id, options)
        try:
            runner.wait(session.open())
            yield Transaction(session, runner)
        except BaseException as error:
            runner.wait(session.end(error))
            raise
        runner.wait(session.end(None))

    def open(self, id: str, tools: Tools | None = None, *, wait: float = 30, **options: Unpack[OpenOptions]) -> Turn:
        """Begin or resume the transaction with this id, for one turn. Only commit and rollback end it.

        Raises:
            BusyError: Another caller has not finished its turn within wait seconds.
            EndedError: The transaction has ended.
        """
        runner = ThreadRunner()
        session = TurnSession(self._node, runner, id, tools, wait, options)
        try:
            runner.wait(session.open())
        except BaseException:
            runner.wait(session.detach())
            raise
        return Turn(session, runner)

    def serve(self, tools: Tools, agent: str | None = None, *, stop: threading.Event | None = None) -> None:
        """Run the undos, deferred calls and approved calls of transactions that nobody holds, each in its own thread.

        It outlasts outages of the node, and goes on until an interrupt or until stop is set. The calls
        that are running then finish. With agent, it serves only that agent's transactions.
        """
        # Nobody waits on the server's runner, so it starts a thread for each call.
        server, wait = Server(self._node, ThreadRunner(), tools, agent), ThreadRunner().wait
        try:
            wait(server.run(stop))
        finally:
            wait(server.finish())

    def run(self, id: str, body: Callable[[Saga], T], **options: Unpack[BeginOptions]) -> T | None:
        """Run body as the saga with this id, commit, and return its result: None if an earlier run has committed.

        Run it again after a crash, and the steps that finished return their stored results and errors. So
        body must take the same steps in the same order. While another process runs the saga, this waits.

        Raises:
            RolledBack: An error escaped, now or earlier, or a person rejected it, and the steps were undone.
            AwaitingApproval: A person must decide. Run it again after that. The error has the result.
            Suspended: The saga is to be run again. An interrupt leaves it open too, and is raised as it is.
            UndeliveredError: It is committed, and some staged effects have not left. The error has the result.
        """
        runner = ThreadRunner()
        session = SagaSession(self._node, runner, id, options)
        try:
            if not runner.wait(session.open()):
                return None
            with session.running_code():
                session.result = body(Saga(session, runner))
            result: T | None = runner.wait(session.finish())
            return result
        finally:
            runner.wait(session.hold.release())

    def request(self, method: str, request: Message | None = None) -> Message:
        """Call any method of the API, such as InspectTransaction, with camelCase names. Only reads are sent again."""
        return ThreadRunner().wait(self._node.request(method, request or {}))
