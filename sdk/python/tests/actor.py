"""Plays the scenarios of sdk/scenarios: with Client or, given the argument "async", with AsyncClient."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
import urllib.request
from collections.abc import Iterator
from functools import partial
from typing import Any

import agenttx

Function = dict[str, Any]
Result = dict[str, int]

plan = json.load(sys.stdin)
ledger = os.open(plan["ledger"], os.O_APPEND | os.O_CREAT | os.O_WRONLY)


def note(*words: object) -> None:
    os.write(ledger, " ".join("-" if word is None else str(word) for word in words).encode() + b"\n")


def paused(f: Function, phase: str) -> bool:
    return f["pause"] == phase and not os.path.exists(plan["gate"])


def outcome(f: Function, customer_id: int | None) -> Result:
    if f["post"]:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f["post"], b"") as response:
            json.load(response)
    if f["fail"] and f["fail_for"] in ("", str(customer_id)):
        raise RuntimeError(f["fail"])
    return {"id": int(f["number"])}


def do(f: Function, customer_id: int | None = None) -> Result:
    note("do", f["name"], customer_id, agenttx.key())
    while paused(f, "do"):
        time.sleep(0.01)
    return outcome(f, customer_id)


def undo(f: Function, result: Result) -> None:
    note("undo", f["name"], result["id"], agenttx.key())
    while paused(f, "undo"):
        time.sleep(0.01)


async def async_do(f: Function, customer_id: int | None = None) -> Result:
    note("do", f["name"], customer_id, agenttx.key())
    while paused(f, "do"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return outcome(f, customer_id)


async def async_undo(f: Function, result: Result) -> None:
    note("undo", f["name"], result["id"], agenttx.key())
    while paused(f, "undo"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)


def options(f: Function, undo: Any) -> dict[str, Any]:
    if f["deferred"]:
        return {"deferred": True}
    return {"idempotent": f["idempotent"]} | ({"read_only": True} if f["read_only"] else {"undo": partial(undo, f)})


def tools(do: Any, undo: Any) -> list[agenttx.Tool[..., Any]]:
    functions = [f for f in plan["functions"] if f["deferred"] or "calls" in plan]
    return [agenttx.tool(name=f["name"], **options(f, undo))(partial(do, f)) for f in functions]


@contextlib.contextmanager
def catching(f: Function) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # As broad as users write it: an interrupt or a halt must get past.
        if not f["catch"]:
            raise
        note("caught", f["name"], getattr(error, "category", None))


def tool_call(call: dict[str, Any]) -> agenttx.ToolCall:
    step = call["customer_from"]
    arguments = {"customer_id": agenttx.ref(step, "id")} if step else call["arguments"]
    return agenttx.ToolCall(call["id"], call["tool"], arguments)


def heard(tool: str, answer: agenttx.Answer) -> None:
    note(*(("got", tool, answer.output.get("id")) if answer.ok else ("caught", tool, answer.category)))


def finish() -> None:
    if plan["raise"]:
        raise RuntimeError(plan["raise"])


def saga(tx: agenttx.Saga) -> None:
    for f in plan["functions"]:
        if f["deferred"]:
            tx.call(f["name"], f["name"])
            continue
        with catching(f):
            note("got", f["name"], tx.step(f["name"], partial(do, f), **options(f, undo))["id"])
    finish()


async def async_saga(tx: agenttx.AsyncSaga) -> None:
    for f in plan["functions"]:
        if f["deferred"]:
            await tx.call(f["name"], f["name"])
            continue
        with catching(f):
            result: Any = await tx.step(f["name"], partial(async_do, f), **options(f, async_undo))
            note("got", f["name"], result["id"])
    finish()


def play() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    client = agenttx.Client(plan["address"])
    if "calls" not in plan:
        return client.run(plan["id"], saga, tools=tools(do, undo))
    with client.transaction(plan["id"], tools=tools(do, undo)) as tx:
        for call in plan["calls"]:
            heard(call["tool"], tx.answer(*tool_call(call)))
        return finish()


async def async_play() -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    client = agenttx.AsyncClient(plan["address"])
    if "calls" not in plan:
        return await client.run(plan["id"], async_saga, tools=tools(async_do, async_undo))
    async with client.transaction(plan["id"], tools=tools(async_do, async_undo)) as tx:
        for call in plan["calls"]:
            heard(call["tool"], await tx.answer(*tool_call(call)))
        return finish()


note("start")
try:
    asyncio.run(async_play()) if "async" in sys.argv else play()
    note("end", "committed")
except agenttx.UndeliveredError as error:
    note("end", "undelivered")
    print(error, file=sys.stderr)
except BaseException as error:
    suspended = isinstance(error, agenttx.Suspended | KeyboardInterrupt | asyncio.CancelledError)
    note("end", "suspended" if suspended else "failed")
    print(repr(error), error, file=sys.stderr)
