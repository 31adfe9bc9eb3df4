import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
import server
from helpers import PATIENCE, Seats, inspect, status, until

import agenttx
from agenttx._node import Node


def roll_back(id: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([os.environ["AGENTTX_BIN"], "rollback", id], capture_output=True, timeout=PATIENCE)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_serving_process_undoes_and_delivers(
    client: agenttx.Client, id: str, mode: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SHOP", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(agenttx.__file__).parents[1]))
    notes, outage = tmp_path / "notes", tmp_path / "outage"
    with client.open(f"{id}-left", [server.reserve], agent=id) as tx:
        tx.call(server.reserve)
    outage.touch()
    with client.open(id, [server.refund], agent=id) as tx:
        tx.call(server.refund, {"cents": 4900})
        with pytest.raises(agenttx.UndeliveredError, match="the bank is down"):
            tx.commit()
    outage.unlink()
    assert not notes.exists()

    with subprocess.Popen([sys.executable, server.__file__, mode, id]) as serving:
        try:
            until(lambda: "undelivered" not in inspect(id))
            assert roll_back(f"{id}-left").returncode == 0
            serving.send_signal(signal.SIGINT)
            assert serving.wait(PATIENCE) == 0
        finally:
            serving.kill()
    assert notes.read_text().splitlines() == ["refunded 4900", "put back on ('B', 7)"]
    assert (status(id), status(f"{id}-left")) == ("COMMITTED", "ROLLED_BACK")


def test_calls_run_side_by_side_and_finish_after_a_stop(client: agenttx.Client, id: str) -> None:
    barrier, stop, may_finish, undone = threading.Barrier(3), threading.Event(), threading.Event(), []

    def undo(name: str) -> None:
        barrier.wait(PATIENCE)
        assert may_finish.wait(PATIENCE)
        undone.append(name)

    @agenttx.tool(undo=undo, timeout=PATIENCE)
    def make(name: str) -> str:
        return name

    ids = [f"{id}-a", f"{id}-b"]
    for name in ids:
        with client.open(name, [make], agent=id) as tx:
            tx.call(make, {"name": name})
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(client.serve, [make, "kv.get"], id, stop=stop)
        try:
            pool.map(roll_back, ids)
            barrier.wait(PATIENCE)
            stop.set()
            with pytest.raises(TimeoutError):
                serving.result(4)  # Longer than the node waits for a server that has stopped asking.
        finally:
            stop.set()
            may_finish.set()
        serving.result(PATIENCE)
    until(lambda: {status(name) for name in ids} == {"ROLLED_BACK"})
    assert sorted(undone) == ids


def test_cancelled_serve_lets_its_call_finish(id: str) -> None:
    async def main() -> None:
        began, cancelled, finished = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def undo(_: None) -> None:
            began.set()
            await cancelled.wait()
            await asyncio.sleep(0.3)  # Time enough to be cut short.
            finished.set()

        make, client = agenttx.tool(undo=undo, name="make")(lambda: None), agenttx.AsyncClient()
        async with client.open(id, [make], agent=id) as tx:
            await tx.call(make)
        serving = asyncio.create_task(client.serve([make], id))
        asked = asyncio.create_task(asyncio.to_thread(roll_back, id))
        await asyncio.wait_for(began.wait(), PATIENCE)
        serving.cancel()
        cancelled.set()
        await asyncio.wait([serving])
        assert (serving.cancelled(), finished.is_set()) == (True, True)
        await asked

    asyncio.run(main())
    until(lambda: status(id) == "ROLLED_BACK")


def test_serve_outlasts_a_late_start_and_a_kill(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--listen-addr", address, "--data-dir", str(tmp_path / "data")]
    began, may_finish, stop, refunds = threading.Event(), threading.Event(), threading.Event(), []

    @agenttx.tool(deferred=True, timeout=PATIENCE)
    def refund() -> None:
        refunds.append(agenttx.key())
        began.set()
        assert may_finish.wait(PATIENCE)

    def down() -> None:
        raise agenttx.Retry("the bank is down")

    failing = agenttx.tool(deferred=True, timeout=PATIENCE, name="refund")(down)
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(agenttx.Client(address, token="", resend_for=0).serve, [refund], stop=stop)
        try:
            until(lambda: "serve is waiting for the node" in caplog.text)
            with agenttx.testing.node(flags=flags) as node:
                with pytest.raises(agenttx.UndeliveredError), node.client.transaction("t", tools=[failing]) as tx:
                    tx.answer("1", "refund")
                assert began.wait(PATIENCE)
            may_finish.set()
            with agenttx.testing.node(flags=flags) as node:
                until(lambda: "undelivered" not in node.client.request("InspectTransaction", {"transactionId": "t"}))
        finally:
            stop.set()
            may_finish.set()
        serving.result(PATIENCE)
    assert len(refunds) == 1


def test_call_whose_report_was_dropped_does_not_run_again(
    client: agenttx.Client, id: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    seats, stop, send, reports = Seats(), threading.Event(), Node.send, []

    async def drop_first_report(node: Node, method: str, request: dict[str, Any], **options: Any) -> dict[str, Any]:
        if method == "ReportCall":
            reports.append(request)
            if len(reports) == 1:  # As a node does that has just restarted.
                return {}
        return await send(node, method, request, **options)

    with client.open(id, [seats.book], agent=id) as tx:
        tx.answer_all([("", "book", {"seat": "1A"})])
    seats.taken.append("1A")  # A second undo would take this one too.
    monkeypatch.setattr(Node, "send", drop_first_report)
    monkeypatch.setattr("agenttx._calls.LONG_POLL_MS", 100)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.serve, [seats.book], id, stop=stop)
        try:
            roll_back(id)
            until(lambda: status(id) == "ROLLED_BACK")
        finally:
            stop.set()
    assert (seats.taken, len(reports)) == (["1A"], 2)


def test_serve_raises_what_would_not_pass(client: agenttx.Client) -> None:
    with pytest.raises(ValueError, match="at least one function"):
        client.serve(["kv.get"])
    with pytest.raises(agenttx.NodeError) as refused:
        agenttx.Client(token="wrong").serve([Seats().book])
    assert refused.value.code == "unauthenticated"
