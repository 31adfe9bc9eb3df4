"""Times this package for bench/speed, which sends each call as a line of JSON and reads its milliseconds."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import agenttx

client = agenttx.Client()
block = contextlib.ExitStack()
"""Keeps a transaction open from one call to the next. Closing it commits."""
tx: agenttx.Transaction | None = None


def enter(id: str) -> agenttx.Transaction:
    """Return the transaction with this id, after leaving the block of any other."""
    global tx
    if tx is None or tx.id != id:
        block.close()
        tx = block.enter_context(client.transaction(id))
    return tx


def saga(tx: agenttx.Saga, length: int) -> None:
    for n in range(length):
        tx.step(f"step-{n}", lambda: True, lambda _: None)


def batch(call: dict[str, Any]) -> None:
    steps = [{"toolName": step["tool_name"], "argumentsJson": json.dumps(step["arguments"])} for step in call["steps"]]
    client.request("ExecuteSteps", {"transactionId": call["id"], "stepId": call["first"], "steps": steps})


def prepare(call: dict[str, Any]) -> Callable[[], object]:
    """Return what is to be timed."""
    id = call["id"]
    match call["action"]:
        case "begin":
            block.close()
            return lambda: enter(id)
        case "step":
            tx, step = enter(id), call["steps"][0]
            tool, arguments = step["tool_name"], step["arguments"]
            return lambda: tx.answer("timed", tool, arguments, replay=call["replay"], literal=False).output
        case "steps":
            return lambda: batch(call)
        case "commit":
            enter(id)
            return block.close
        case "rollback":
            return enter(id).rollback
        case "list":
            return lambda: client.request("ListTransactions")
        case "inspect":
            return lambda: client.request("InspectTransaction", {"transactionId": id})
        case "saga":
            return lambda: client.run(id, lambda tx: saga(tx, call["length"]))
    raise ValueError(f"unknown action {call['action']!r}")


for line in sys.stdin:
    work = prepare(json.loads(line))
    began = time.perf_counter()
    work()
    print((time.perf_counter() - began) * 1000, flush=True)
