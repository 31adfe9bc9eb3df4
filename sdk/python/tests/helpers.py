import os
import time
from collections.abc import Callable
from typing import Any

import agenttx

PATIENCE = 120
"""Seconds that only a fault would use up."""


def inspect(id: str) -> dict[str, Any]:
    return agenttx.Client(os.environ["AGENTTX_LISTEN_ADDR"]).request("InspectTransaction", {"transactionId": id})


def status(id: str) -> str:
    return str(inspect(id)["status"])


def approve(id: str) -> None:
    person = agenttx.Client()
    digest = person.request("DiffTransaction", {"transactionId": id})["digest"]
    person.request("ApproveTransaction", {"transactionId": id, "digest": digest, "name": "Ada"})


def reject(id: str, reason: str) -> None:
    agenttx.Client().request("RejectTransaction", {"transactionId": id, "reason": reason})


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Seats:
    """Has a tool, book, that can be undone."""

    def __init__(self) -> None:
        self.taken: list[str] = []

        @agenttx.tool(undo=self.taken.remove)
        def book(seat: str) -> str:
            self.taken.append(seat)
            return seat

        self.book = book
