import collections
import dataclasses
import datetime
import enum
import json
import pathlib
import subprocess
import sys
import threading
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, Field, HttpUrl, PrivateAttr, SecretStr

import agenttx


class Order(BaseModel):
    order_id: int = Field(serialization_alias="orderId")


class Lease(Order):
    token: SecretStr = SecretStr("made-up-1")
    internal: str = Field("", exclude=True)
    image: bytes = b""
    _note: str = PrivateAttr("")


class Colour(enum.StrEnum):
    RED = "red"


class Seat(NamedTuple):
    row: int


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: object


class Plain:
    def __init__(self, id: int) -> None:
        self.id, self._token = id, "made-up-1"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plain) and vars(self) == vars(other)


def lease() -> Lease:
    made = Lease(order_id=7, internal="made-up-1", image=b"\xff\xd8")
    made._note = "private"
    return made


VALUES = [
    Order(order_id=7),
    lease(),
    SecretStr("made-up-1"),
    {"token": SecretStr("made-up-1"), 1: (2, {3})},
    b"\xff\xd8\x00",
    b"text",
    [Decimal("0.10"), Fraction(1, 3), uuid.UUID(int=5), pathlib.Path("/a"), HttpUrl("https://example.com/a")],
    datetime.datetime(2031, 10, 26, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")),
    [datetime.date(2031, 2, 3), datetime.time(4, tzinfo=datetime.UTC), datetime.timedelta(days=400)],
    Colour.RED,
    Seat(4),
    Frozen(frozenset([Colour.RED])),
    Plain(7),
    [collections.OrderedDict(a=1), collections.Counter("aa"), collections.defaultdict(list, a=[1])],
    {"agenttx.copy": "not one"},
]


@pytest.mark.parametrize("annotation", [Any, Order, dict[str, str]])
def test_undo_gets_what_was_returned(client: agenttx.Client, annotation: object) -> None:
    def make(place: int) -> Any:
        return VALUES[place]

    make.__annotations__["return"] = annotation
    undone: list[object] = []
    tool = agenttx.tool(undo=undone.append)(make)
    with client.transaction(tools=[tool]) as tx:
        answers = [tx.answer(None, "make", {"place": place}) for place in range(len(VALUES))]
        story = client.request("InspectTransaction", {"transactionId": tx.id})
        tx.rollback()
    assert undone[::-1] == VALUES
    assert list(map(type, undone[::-1])) == list(map(type, VALUES))
    assert answers[0].output == {"orderId": 7}
    assert answers[12].output == {"id": 7}
    assert "made-up-1" not in json.dumps([story, [answer.content for answer in answers]])


def test_saga_step_returns_what_was_returned(client: agenttx.Client, id: str) -> None:
    def body(tx: agenttx.Saga) -> None:
        assert tx.step("lease", lease, read_only=True) == lease()
        put = tx.call("put", "kv.put", {"key": id, "value": agenttx.ref(1, "orderId")})
        assert put["value"] == 7
        assert tx.step("order", lambda: {"order_id": 7}, read_only=True, returns=Order) == Order(order_id=7)  # type: ignore[comparison-overlap]

    client.run(id, body)


LATER = """
import agenttx, os, sys
from pydantic import BaseModel, SecretStr

def main():
    class Lease(BaseModel):
        token: SecretStr

    def show(lease):
        print(type(lease) is Lease, lease.token.get_secret_value())

    def body(tx):
        tx.step("step", lambda: Lease(token="made-up-1"), show)
        tx.call("call", "rent")
        if sys.argv[2] == "first":
            os._exit(0)
        raise ValueError

    rent = agenttx.tool(name="rent", undo=show)(lambda: Lease(token="made-up-2"))
    try:
        agenttx.Client().run(sys.argv[1], body, tools=[rent])
    except agenttx.RolledBack:
        pass
main()
"""


def test_undo_in_a_later_process(id: str) -> None:
    source = pathlib.Path(agenttx.__file__).parents[1]
    printed = [subprocess.check_output([sys.executable, "-c", LATER, id, run], cwd=source) for run in ("first", "next")]
    assert printed == [b"", b"True made-up-2\nTrue made-up-1\n"]


def test_result_without_an_exact_copy_says_so_at_the_step(client: agenttx.Client) -> None:
    held = Plain(7)
    vars(held)["_lock"] = threading.Lock()
    make = agenttx.tool(name="make", undo=print)(lambda: held)
    with pytest.raises(agenttx.ResidueError) as raised, client.transaction(tools=[make]) as tx:
        tx.call(make)
    assert "has happened, but its result cannot be kept: TypeError: a lock" in str(raised.value.__cause__)
