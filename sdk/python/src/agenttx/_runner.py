"""The bridge between a caller and the event loop on which this package talks to nodes.

That loop has a thread of its own. So the protocol is written once for sync and async
callers, and a function that blocks cannot keep a hold from being renewed. Functions
run on the caller's side: in its thread, or on its event loop.
"""

import asyncio
import collections
import contextlib
import contextvars
import functools
import inspect
import io
import os
import threading
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from ._errors import AgentTxError, Refused
from ._invoke import Invocation, running

T = TypeVar("T")

_SIGNAL_POLL = 0.2  # Windows delivers Ctrl-C only between waits.


class Runner(Protocol):
    """Runs functions for the protocol's loop, which calls these methods."""

    def start(self, invocation: Invocation) -> None: ...

    def cancel(self, invocation: Invocation) -> None:
        """Ask a function that is running to stop, if it can be asked."""

    async def yield_once(self) -> None:
        """Let the calls that the caller is making together reach the protocol's loop."""


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """Start the loop. A forked process has none of its parent's threads, and gets its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agenttx", daemon=True).start()
    return loop


class _Bridge:
    def __init__(self) -> None:
        self._loop = _loop(os.getpid())
        self._started: weakref.WeakSet[Invocation] = weakref.WeakSet()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        caller = running.get()
        if caller and caller in self._started and not caller.report.done():
            work.close()
            raise AgentTxError("a do or an undo cannot use the transaction that is waiting for it")
        return asyncio.run_coroutine_threadsafe(work, self._loop)


class ThreadRunner(_Bridge):
    """Runs functions in a thread that waits for the transaction, so that its locals and its Ctrl-C reach them."""

    def __init__(self) -> None:
        super().__init__()
        self._changed = threading.Condition()
        self._queue: collections.deque[Invocation] = collections.deque()
        self._waiting = 0

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run work on the protocol's loop, and meanwhile run here the functions that the node asks for."""
        outcome = None
        with self._changed:
            self._waiting += 1
        try:
            outcome = self._submit(work)
            outcome.add_done_callback(self._dispatch)
            while invocation := self._next(outcome):
                self._invoke(invocation)
            return outcome.result()
        finally:
            if outcome:
                outcome.cancel()
            with self._changed:
                self._waiting -= 1
                self._dispatch()

    def start(self, invocation: Invocation) -> None:
        with self._changed:
            self._started.add(invocation)
            self._queue.append(invocation)
            self._dispatch()

    def cancel(self, invocation: Invocation) -> None:
        """A thread cannot be stopped from outside."""

    async def yield_once(self) -> None:
        await asyncio.sleep(0)

    def _dispatch(self, _: object = None) -> None:
        with self._changed:
            self._changed.notify_all()
            # Nobody waits for an undo that a person or the idle clock has asked for.
            while self._queue and not self._waiting:
                threading.Thread(target=self._invoke, args=[self._queue.popleft()], daemon=True).start()

    def _next(self, outcome: Future[T]) -> Invocation | None:
        with self._changed:
            while not self._queue and not outcome.done():
                self._changed.wait(_SIGNAL_POLL)
            return self._queue.popleft() if self._queue else None

    def _invoke(self, invocation: Invocation) -> None:
        if invocation.report.set_running_or_notify_cancel():
            with invocation.reporting():
                result = invocation.function.start(invocation.call)
                if inspect.iscoroutine(result):
                    result.close()
                if inspect.iscoroutine(result) or isinstance(result, AsyncIterator):
                    raise Refused(f"{invocation.function.name!r} is async: run it with agenttx.AsyncClient")
                invocation.result = _drained(result)


class LoopRunner(_Bridge):
    """Runs functions as tasks of the caller's event loop."""

    def __init__(self) -> None:
        super().__init__()
        self._callers_loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._tasks: dict[Invocation, asyncio.Task[None]] = {}

    async def wait(self, work: Coroutine[Any, Any, T], *, shield: bool = False) -> T:
        """Run work on the protocol's loop. With shield, it goes on if the caller is cancelled."""
        outcome = asyncio.wrap_future(self._submit(work))
        self._context = contextvars.copy_context()
        return await (asyncio.shield(outcome) if shield else outcome)

    def start(self, invocation: Invocation) -> None:
        self._started.add(invocation)
        self._callers_loop.call_soon_threadsafe(self._begin, invocation, context=self._context)

    def cancel(self, invocation: Invocation) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, and its tasks with it.
            self._callers_loop.call_soon_threadsafe(lambda: (task := self._tasks.get(invocation)) and task.cancel())

    async def yield_once(self) -> None:
        # The caller's tasks that are ready run before this callback, so their calls arrive before its answer.
        answered = asyncio.Event()
        self._callers_loop.call_soon_threadsafe(self._loop.call_soon_threadsafe, answered.set)
        await answered.wait()

    def _begin(self, invocation: Invocation) -> None:
        task = self._tasks[invocation] = asyncio.create_task(self._invoke(invocation))
        task.add_done_callback(lambda _: self._tasks.pop(invocation))
        task.add_done_callback(lambda _: invocation.report.cancel())

    async def _invoke(self, invocation: Invocation) -> None:
        if invocation.report.set_running_or_notify_cancel():
            with invocation.reporting():
                async with asyncio.timeout(invocation.call.get("timeoutMs", 0) / 1000 or None):
                    result = invocation.function.start(invocation.call)
                    result = await result if inspect.isawaitable(result) else result
                    if isinstance(result, AsyncIterator):
                        result = [item async for item in result]
                    invocation.result = _drained(result)


def _drained(result: object) -> object:
    """A generator does its work only as it is read, and that must be within the try."""
    return list(result) if isinstance(result, Iterator) and not isinstance(result, io.IOBase) else result
