import dataclasses
import datetime
import functools
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import Field

import agenttx


@dataclasses.dataclass
class Booking:
    number: int
    day: datetime.date
    price: Decimal


def test_types_give_the_schema_and_come_back(client: agenttx.Client) -> None:
    undone: list[object] = []

    @agenttx.tool(undo=lambda booking, json: undone.extend([booking, json]))
    def book(day: datetime.date, json: Annotated[int, Field(description="Odd name")], _class: str = "Y") -> Booking:
        """Book a seat."""
        return Booking(2**70, day, Decimal("0.10"))

    with client.transaction(tools=[book]) as tx:
        listed = next(tool for tool in tx.tools() if tool.name == "book")
        assert listed.description == "Book a seat."
        assert listed.schema["required"] == ["day", "json"]
        assert listed.schema["properties"]["json"]["description"] == "Odd name"
        assert not tx.answer("1", "book", {"day": "2031-02-30", "json": 1}).ok
        assert tx.call(book, {"day": "2031-02-03", "json": 7}) == {
            "number": 2**70,
            "day": "2031-02-03",
            "price": "0.10",
        }
        tx.rollback()
    assert undone == [book(datetime.date(2031, 2, 3), 7), 7]


def test_model_cannot_choose_what_a_partial_has_fixed(client: agenttx.Client) -> None:
    def balance(user: str, **filters: str) -> str:
        """Show the balance."""
        return user

    mine = agenttx.tool(read_only=True)(functools.partial(balance, user="ada"))
    assert (mine.description, mine.schema["properties"]) == ("Show the balance.", {})
    with client.transaction(tools=[mine]) as tx:
        assert not tx.answer("1", "balance", {"user": "eve"}).ok
        assert tx.call("balance", {"currency": "EUR"}) == "ada"


def test_given_schema_is_enforced(client: agenttx.Client) -> None:
    @agenttx.tool(read_only=True, name="echo", schema={"type": "object", "required": ["text"]})
    def anything(**arguments: str) -> dict[str, str]:
        return arguments

    with client.transaction(tools=[anything]) as tx:
        assert tx.answer("1", "echo").category == "missing_argument"
        assert tx.call("echo", {"text": 'é\n"😀'}) == {"text": 'é\n"😀'}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "exactly one of"),
        ({"read_only": True, "undo": print}, "exactly one of"),
        ({"readonly": True}, "unknown option 'readonly'"),
        ({"read_only": True, "undo_by_key": True}, "no undo"),
        ({"read_only": True, "timeout": -1}, "above 0"),
        ({"undo": lambda: None}, "must take the result"),
        ({"undo": lambda result, other: None}, "'other'"),
    ],
)
def test_mistakes_are_refused_when_declared(options: dict[str, Any], problem: str) -> None:
    with pytest.raises((TypeError, ValueError), match=problem):
        agenttx.tool(**options)(lambda seat: None)


@pytest.mark.parametrize(
    ("error", "tries", "undone", "category"),
    [
        (KeyError("customer_id"), 1, False, "missing_key"),
        (FileNotFoundError(2, "No such file or directory", "a\udc80"), 1, False, "file_not_found"),
        (agenttx.Refused("the request timed out"), 1, False, "timeout"),
        (agenttx.Retry("HTTP 429 Too Many Requests"), 2, False, "rate_limited"),
        (agenttx.Unknown("no such customer"), 1, True, "missing_record"),
        (RuntimeError("HTTP 503 Service Unavailable"), 1, True, "http_server_error"),
    ],
)
def test_outcomes(client: agenttx.Client, error: Exception, tries: int, undone: bool, category: str) -> None:
    keys: list[str] = []
    undos: list[object] = []

    @agenttx.tool(undo=lambda result: undos.append((result, agenttx.key())), undo_by_key=True, tries=2)
    def charge() -> int:
        keys.append(agenttx.key())
        raise error.with_traceback(None)

    with pytest.raises(agenttx.StepError) as failed, client.transaction(tools=[charge]) as tx:
        tx.call(charge)
    assert failed.value.category == category
    assert type(error).__name__ in str(failed.value)
    assert "\n" not in str(failed.value)
    assert "in charge" in failed.value.text
    assert "_runner.py" not in failed.value.text
    assert keys == keys[:1] * tries
    assert undos == [(None, keys[0])] * undone


@pytest.mark.parametrize("result", [object(), float("nan"), "x" * (8 << 20)], ids=["object", "nan", "large"])
def test_result_that_cannot_be_stored_is_residue(client: agenttx.Client, result: object) -> None:
    make = agenttx.tool(name="make", undo=print)(lambda: result)
    with pytest.raises(agenttx.ResidueError, match="agenttx resolve"), client.transaction(tools=[make]) as tx:
        tx.call(make)
