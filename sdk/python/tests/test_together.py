"""Look-ups that run side by side. A barrier lets none of them end before all have begun."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import pytest
from helpers import inspect

import agenttx

Way = Callable[[agenttx.AsyncTransaction], Coroutine[Any, Any, list[Any]]]


async def in_one_batch(tx: agenttx.AsyncTransaction) -> list[Any]:
    return [answer.output for answer in await tx.answer_all((str(n), "look", {"n": n}) for n in range(5))]


async def as_gathered_answers(tx: agenttx.AsyncTransaction) -> list[Any]:
    return [answer.output for answer in await asyncio.gather(*(tx.answer(str(n), "look", {"n": n}) for n in range(5)))]


async def as_gathered_calls(tx: agenttx.AsyncTransaction) -> list[Any]:
    return await asyncio.gather(*(tx.call("look", {"n": n}) for n in range(5)))


@pytest.mark.parametrize("way", [in_one_batch, as_gathered_answers, as_gathered_calls])
def test_look_ups_overlap_and_keep_their_order(id: str, way: Way) -> None:
    barrier, keys = asyncio.Barrier(5), []

    @agenttx.tool(read_only=True, tries=1)
    async def look(n: int) -> int:
        await barrier.wait()
        keys.append(agenttx.key())
        return n

    async def main() -> list[Any]:
        async with agenttx.AsyncClient().transaction(id, tools=[look]) as tx:
            return await way(tx)

    assert asyncio.run(main()) == [0, 1, 2, 3, 4]
    assert len(keys) == len(set(keys)) == 5
    assert [step["outputJson"] for step in inspect(id)["steps"]] == list("01234")


@pytest.mark.parametrize("options", [{"read_only": True, "concurrent": False}, {"irreversible": True}])
def test_other_functions_run_one_at_a_time(options: dict[str, Any]) -> None:
    events = []

    @agenttx.tool(**options)
    async def look(n: int) -> int:
        events.append(n)
        await asyncio.sleep(0.05)
        events.append(n)
        return n

    async def main() -> None:
        async with agenttx.AsyncClient().transaction(tools=[look]) as tx:
            await in_one_batch(tx)

    asyncio.run(main())
    assert events == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_look_up_behind_a_write_or_an_undo_sees_it() -> None:
    stock = [5]

    @agenttx.tool(read_only=True)
    async def count() -> int:
        return stock[-1]

    @agenttx.tool(undo=lambda _: stock.pop())
    async def sell() -> None:
        stock.append(4)

    async def main() -> None:
        async with agenttx.AsyncClient().transaction(tools=[count, sell]) as tx:
            calls = [("", "count", None), ("", "count", "{bad"), ("", "sell", None), ("", "count", None)]
            assert [answer.output for answer in await tx.answer_all(calls)] == [5, None, None, 4]
            before, _, after = await asyncio.gather(tx.call(count), tx.undo_step(2), tx.call(count))
            assert (before, after) == (4, 5)

    asyncio.run(main())


def test_many_large_look_ups_run_once_each() -> None:
    ran = []

    @agenttx.tool(read_only=True)
    async def look(n: int, text: str) -> int:
        ran.append(n)
        return n

    async def main() -> list[Any]:
        async with agenttx.AsyncClient().transaction(tools=[look]) as tx:
            calls = [("", "look", {"n": n, "text": "é" * (300_000 if n > 20 else 1)}) for n in range(40)]
            return [answer.output for answer in await tx.answer_all(calls)]

    assert asyncio.run(main()) == sorted(ran) == list(range(40))


def test_blocking_function_cannot_be_concurrent() -> None:
    with pytest.raises(TypeError, match="only an async read-only"):
        agenttx.tool(read_only=True, concurrent=True)(lambda: None)
