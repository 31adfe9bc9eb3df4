"""A shop's functions, which note what they do in the folder SHOP. As a program, it serves them."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

import agenttx


def note(line: str) -> None:
    with Path(os.environ["SHOP"], "notes").open("a") as notes:
        print(line, file=notes)


@agenttx.tool(undo=lambda shelf: note(f"put back on {shelf}"))
def reserve() -> agenttx.Result[str, tuple[str, int]]:
    return agenttx.Result("reserved", for_undo=("B", 7))


@agenttx.tool(deferred=True, tries=1)
def refund(cents: int) -> None:
    if Path(os.environ["SHOP"], "outage").exists():
        raise agenttx.Retry("the bank is down")
    note(f"refunded {cents}")


if __name__ == "__main__":
    mode, agent = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
    with contextlib.suppress(KeyboardInterrupt):
        if mode == "sync":
            agenttx.Client().serve([reserve, refund], agent)
        else:
            asyncio.run(agenttx.AsyncClient().serve([reserve, refund], agent))
