import asyncio
import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable

import pytest
from helpers import status

import agenttx


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda tx: tx.step("a", int, read_only=True), "used twice"),
        (lambda tx: tx.step("", int, read_only=True), "needs a name"),
        (lambda tx: tx.step("b", int), "exactly one of"),
        (lambda tx: tx.step("b", int, lambda: None), "must take the step's result"),
        (lambda tx: tx.step("b", str, read_only=True, returns=int), "does not fit"),
    ],
)
def test_mistakes_leave_it_open(
    client: agenttx.Client, id: str, mistake: Callable[[agenttx.Saga], object], problem: str
) -> None:
    def body(tx: agenttx.Saga) -> None:
        tx.step("a", int, lambda _: pytest.fail("undone"))
        with contextlib.suppress(BaseException):
            mistake(tx)
        tx.step("c", lambda: pytest.fail("run"), read_only=True)

    with pytest.raises(agenttx.Suspended, match=problem):
        client.run(id, body)
    assert status(id) == "ACTIVE"


def test_swallowed_interrupt_is_raised_again(client: agenttx.Client, id: str) -> None:
    def body(tx: agenttx.Saga) -> None:
        with contextlib.suppress(BaseException):
            tx.step("a", lambda: signal.default_int_handler(signal.SIGINT, None), read_only=True)

    with pytest.raises(KeyboardInterrupt):
        client.run(id, body)
    assert client.run(id, lambda tx: tx.step("a", lambda: 7, read_only=True)) == 7
    assert client.run(id, lambda tx: pytest.fail("run again")) is None


def test_interrupted_step_is_undone_by_its_key(client: agenttx.Client, id: str) -> None:
    undone: list[object] = []
    with pytest.raises(SystemExit):
        client.run(id, lambda tx: tx.step("a", sys.exit, undone.append, undo_by_key=True))
    # A commit would wait a minute for the second undo.
    with pytest.raises(SystemExit, match="7"):
        client.run(id, lambda tx: sys.exit(tx.step("a", lambda: 7, undone.append, undo_by_key=True)))
    assert undone == [None]


def test_step_that_keeps_the_interpreter_busy_keeps_the_hold(id: str) -> None:
    # PyDLL keeps the interpreter's lock. A hold that is not kept lapses in 3 seconds.
    async def body(tx: agenttx.AsyncSaga) -> object:
        return await tx.step("crunch", lambda: ctypes.PyDLL(None).sleep(4), irreversible=True)

    assert asyncio.run(agenttx.AsyncClient().run(id, body)) == 0


def test_a_function_that_outlasts_an_interrupt_keeps_its_result(client: agenttx.Client, id: str) -> None:
    async def interrupted() -> None:
        async def charge() -> str:
            run.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            return "first"

        run = asyncio.create_task(agenttx.AsyncClient().run(id, lambda tx: tx.step("a", charge, irreversible=True)))
        await asyncio.wait([run])
        assert run.cancelled()

    asyncio.run(interrupted())
    assert client.run(id, lambda tx: tx.step("a", lambda: "second", irreversible=True)) == "first"


def test_async_step_is_cancelled_at_its_timeout(id: str) -> None:
    async def body(tx: agenttx.AsyncSaga) -> None:
        with pytest.raises(agenttx.StepError) as failed:
            await tx.step("hang", asyncio.Event().wait, read_only=True, timeout=0.3, tries=1)
        assert failed.value.category == "timeout"

    asyncio.run(agenttx.AsyncClient().run(id, body))
    assert status(id) == "COMMITTED"


def test_parallel_steps_are_refused_and_the_first_finishes(client: agenttx.Client, id: str) -> None:
    async def body(tx: agenttx.AsyncSaga) -> None:
        await asyncio.gather(*(tx.step(name, lambda: asyncio.sleep(0.1, 1), irreversible=True) for name in "ab"))

    with pytest.raises(agenttx.Suspended, match="one at a time"):
        asyncio.run(agenttx.AsyncClient().run(id, body))
    assert client.run(id, lambda tx: tx.step("a", lambda: 2, irreversible=True)) == 1


def test_async_code_is_not_committed_unrun(client: agenttx.Client, id: str) -> None:
    with pytest.raises(TypeError, match="AsyncClient"):
        _ = client.run(id, lambda tx: asyncio.sleep(0))
    assert status(id) == "ACTIVE"


def test_lost_hold_stops_the_function_and_cannot_be_swallowed(id: str) -> None:
    async def body(tx: agenttx.AsyncSaga) -> None:
        with contextlib.suppress(Exception):
            await tx.step("a", asyncio.Event().wait, read_only=True, timeout=3600)
        pytest.fail("went on")

    with pytest.raises(agenttx.Suspended, match="hold on the transaction was lost"):
        asyncio.run(agenttx.AsyncClient(os.environ["TEST_LAPSING_URL"]).run(id, body))


def test_rollback_from_outside(client: agenttx.Client, id: str) -> None:
    undone: list[int] = []

    def body(tx: agenttx.Saga) -> None:
        tx.step("a", lambda: 1, undone.append)
        client.request("RollbackTransaction", {"transactionId": id, "reason": "the user left"})
        tx.step("b", lambda: pytest.fail("run"), read_only=True)

    with pytest.raises(agenttx.RolledBack, match="the user left"):
        client.run(id, body)
    assert undone == [1]


def test_large_result_is_stored_and_undone(client: agenttx.Client, id: str) -> None:
    large, undone = "é" * (5 << 19), list[str]()

    def body(tx: agenttx.Saga, ending: BaseException) -> None:
        undone.append(tx.step("a", lambda: large, undone.append))
        raise ending

    with pytest.raises(KeyboardInterrupt):
        client.run(id, lambda tx: body(tx, KeyboardInterrupt()))
    with pytest.raises(agenttx.RolledBack):
        client.run(id, lambda tx: body(tx, ValueError()))
    assert [text == large for text in undone] == [True] * 3


def test_many_sagas_at_once_on_one_client(client: agenttx.Client, id: str) -> None:
    everyone = threading.Barrier(40, timeout=120)

    def run(name: str) -> None:
        client.run(name, lambda tx: tx.step("meet", everyone.wait, irreversible=True, timeout=120))

    threads = [threading.Thread(target=run, args=[f"{id}-{i}"]) for i in range(everyone.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not everyone.broken
