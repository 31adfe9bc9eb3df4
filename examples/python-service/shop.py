"""The shop's tools. Its warehouse, bank and mail server are one file, in which they note what they have done."""

import asyncio
import os
from pathlib import Path

import agenttx

FOLDER = Path(os.environ["SHOP"])


def note(line: str) -> None:
    with (FOLDER / "ledger").open("a") as ledger:
        print(line, file=ledger)


@agenttx.tool(read_only=True)
async def find_order(order_id: str) -> dict[str, object]:
    """Look an order up."""
    return {"order_id": order_id, "item": "lamp", "cents": 4900}


@agenttx.tool(read_only=True)
async def return_policy() -> str:
    """Say what may be returned."""
    return "Anything, within 30 days."


@agenttx.tool(undo=lambda _, order_id: note(f"pickup of {order_id} cancelled"), locks="order:${args.order_id}")
async def book_pickup(order_id: str) -> str:
    """Have a courier fetch an order from the customer."""
    note(f"pickup of {order_id} booked")
    return "Tuesday"


@agenttx.tool(read_only=True, timeout=300)
async def shipping_label() -> str:
    """Wait for the courier's label."""
    label = FOLDER / "label"
    while not label.exists():  # noqa: ASYNC110 - another process writes it
        await asyncio.sleep(0.05)
    return label.name


@agenttx.tool(deferred=True)
async def refund(order_id: str, cents: int) -> None:
    """Pay the customer back."""
    note(f"refund of {cents} for {order_id} paid")


@agenttx.tool(deferred=True)
async def mail(text: str) -> None:
    """Write to the customer."""
    note(f"mail sent: {text}")


TOOLS = (find_order, return_policy, book_pickup, shipping_label, refund, mail)
