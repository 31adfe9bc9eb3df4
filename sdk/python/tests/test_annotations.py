from __future__ import annotations

import asyncio
import dataclasses
import enum
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NotRequired, Optional, Self, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, Field

import agenttx

if TYPE_CHECKING:
    import fractions
    from decimal import Decimal

T = TypeVar("T")


class Box(BaseModel, Generic[T]):
    item: T


def round_trip(client: agenttx.Client, do: Callable[..., object], arguments: dict[str, Any]) -> tuple[Any, object]:
    """Return the output, and what the undo got."""
    undone: list[object] = []
    tool = agenttx.tool(undo=undone.append)(do)
    with client.transaction(tools=[tool]) as tx:
        output = tx.call(tool, arguments)
        tx.rollback()
    return output, undone[0]


def test_local_and_missing_names(client: agenttx.Client) -> None:
    class Cabin(enum.Enum):
        FIRST = "first"

    class Stop(TypedDict):
        cabin: Cabin
        note: NotRequired[str]

    @dataclasses.dataclass
    class Trip:
        cabin: Cabin

    def book(stops: list[Stop] | None, trip: Trip, price: Decimal | None, share: fractions.Fraction) -> list[Decimal]:
        return [stops, trip, price, share]  # type: ignore[list-item]

    arguments = {"stops": [{"cabin": "first"}], "trip": {"cabin": "first"}, "price": 1, "share": 2}
    assert round_trip(client, book, arguments)[1] == [[{"cabin": Cabin.FIRST}], Trip(Cabin.FIRST), 1, 2]
    assert agenttx.tool(read_only=True)(book).schema["$defs"]["Stop"]["required"] == ["cabin"]


def test_fields_and_defaults(client: agenttx.Client) -> None:
    def find(
        box: Box[int],
        more: Annotated[list[int], Field(default_factory=list)],
        query: str = Field(description="What to find"),
        limit: int = Field(5, le=10),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        page: Annotated[int, Field(ge=1)] = 1,
        order: Optional[Literal["up", "down"]] = None,  # noqa: UP045
        log: Callable[[str], object] = print,
        db: sqlite3.Connection | None = None,
    ) -> tuple[object, ...]:
        return box, more, query, limit, tags, page, order

    schema = agenttx.tool(read_only=True)(find).schema
    assert schema["required"] == ["box", "query"]
    assert list(schema["properties"]) == ["box", "more", "query", "limit", "tags", "page", "order"]
    assert schema["properties"]["query"]["description"] == "What to find"
    assert (schema["properties"]["limit"]["maximum"], schema["properties"]["page"]["minimum"]) == (10, 1)
    undone = round_trip(client, find, {"box": {"item": 1}, "query": "a"})[1]
    assert undone == (Box[int](item=1), [], "a", 5, [], 1, None)


@dataclasses.dataclass
class Account:
    number: int

    def merge(self, other: Self) -> Self:
        return type(self)(self.number + other.number)

    def __call__(self, item: T, times: int) -> list[T]:
        return [item] * times


def test_methods_and_callables(client: agenttx.Client) -> None:
    assert round_trip(client, Account(1).merge, {"other": {"number": 2}}) == ({"number": 3}, Account(3))
    assert round_trip(client, Account(1), {"item": "a", "times": 2}) == (["a", "a"], ["a", "a"])
    assert round_trip(client, Account, {"number": 4}) == ({"number": 4}, Account(4))
    with pytest.raises(TypeError, match="wrap the bound method"):
        agenttx.tool(read_only=True)(Account.merge)


def test_parameter_that_json_cannot_fill_is_named() -> None:
    def query(db: sqlite3.Connection) -> None: ...

    with pytest.raises(TypeError, match="the parameter 'db'"):
        agenttx.tool(read_only=True)(query)


def test_generators_run_within_the_try(client: agenttx.Client) -> None:
    def keys() -> Iterator[tuple[bool]]:
        yield (bool(agenttx.key()),)

    assert round_trip(client, keys, {}) == ([[True]], [(True,)])

    @agenttx.tool(read_only=True)
    async def pages() -> AsyncIterator[int]:
        yield 1

    async def main() -> object:
        async with agenttx.AsyncClient().transaction(tools=[pages]) as tx:
            return await tx.call(pages)

    assert asyncio.run(main()) == [1]
