import asyncio
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from helpers import PATIENCE, Seats, inspect, status, until

import agenttx
import agenttx.testing


def test_turns_go_on_until_a_commit(client: agenttx.Client, id: str) -> None:
    seats = Seats()
    with client.open(id, [seats.book]) as tx:
        assert not tx.resumed
        tx.call("book", {"seat": "1A"})

    def failing_turn() -> None:
        with agenttx.Client().open(id, [seats.book], wait=0) as tx:
            assert tx.resumed
            tx.call("book", {"seat": "2B"})
            raise KeyError

    with pytest.raises(KeyError):
        failing_turn()
    assert (status(id), seats.taken) == ("ACTIVE", ["1A", "2B"])

    tx = client.open(id, [seats.book])
    assert tx.call("kv.put", {"key": id, "value": agenttx.ref(1)})["value"] == "1A"
    tx.commit()
    assert (status(id), seats.taken) == ("COMMITTED", ["1A", "2B"])
    with pytest.raises(agenttx.EndedError, match=r"(?i)committed"):
        client.open(id)


def test_later_turn_undoes_an_earlier_one(id: str) -> None:
    seats = Seats()

    async def main() -> None:
        client = agenttx.AsyncClient()
        first = await client.open(id, [seats.book])
        await first.call("book", {"seat": "1A"})
        await first.detach()
        with pytest.raises(agenttx.AgentTxError, match="closed in this process"):
            await first.call("book", {"seat": "2B"})
        async with client.open(id, [seats.book], wait=0) as second:
            assert (second.resumed, seats.taken) == (True, ["1A"])
            await second.rollback("the customer left")

    asyncio.run(main())
    assert (status(id), seats.taken) == ("ROLLED_BACK", [])


def test_open_has_no_idle_timeout_unless_asked() -> None:
    with agenttx.testing.node(flags=["--tx-idle-timeout-secs", "1"]) as node:
        node.client.open("kept").detach()
        node.client.open("asked", policy={"idle_timeout_secs": 2}).detach()
        until(lambda: "endedAt" in node.client.request("InspectTransaction", {"transactionId": "asked"}))
        with node.client.open("kept") as tx:
            assert tx.resumed


def test_second_worker_waits_or_is_refused(client: agenttx.Client, id: str) -> None:
    with ThreadPoolExecutor() as pool, client.open(id) as first:
        patient = pool.submit(client.open, id, wait=PATIENCE)
        with pytest.raises(agenttx.BusyError):
            client.open(id, wait=0.2)
        assert not patient.done()
        first.detach()
        with patient.result() as second:
            assert second.resumed
            second.commit()


def test_cancelled_request_lets_its_function_finish(id: str) -> None:
    async def main() -> None:
        began, cancelled = asyncio.Event(), asyncio.Event()

        @agenttx.tool(irreversible=True)
        async def charge() -> str:
            began.set()
            await cancelled.wait()
            await asyncio.sleep(0.3)  # Time enough to be cut short.
            return "paid"

        async def request() -> None:
            async with agenttx.AsyncClient().open(id, [charge]) as tx:
                await tx.answer("1", "charge")

        task = asyncio.create_task(request())
        await began.wait()
        task.cancel()
        cancelled.set()
        await asyncio.wait([task])
        async with agenttx.AsyncClient().open(id, [charge]) as tx:
            again = await tx.answer("1", "charge")
            assert (again.repeated, again.output) == (True, "paid")
            await tx.commit()

    asyncio.run(main())


def test_turn_outlasts_lost_replies(id: str) -> None:
    seats = Seats()
    for seat in ("1A", "2B"):
        with agenttx.Client(os.environ["TEST_LOSSY_URL"]).open(id, [seats.book]) as tx:
            tx.call("book", {"seat": seat})
    with agenttx.Client(os.environ["TEST_LOSSY_URL"]).open(id, [seats.book]) as tx:
        tx.undo_step(1)
        tx.commit()
    assert (status(id), seats.taken) == ("COMMITTED", ["2B"])


def put(client: agenttx.Client, key: str, value: int) -> None:
    with client.transaction() as other:
        other.call("kv.put", {"key": key, "value": value})


def meet_a_conflict(client: agenttx.Client, tx: agenttx.Transaction) -> None:
    put(client, tx.id, 1)
    tx.call("book", {"seat": "1A"})
    tx.call("kv.get", {"key": tx.id})
    tx.call("kv.put", {"key": f"{tx.id}-copy", "value": agenttx.ref(2, "value")})
    put(client, tx.id, 2)


def test_conflict_keeps_the_work(client: agenttx.Client, id: str) -> None:
    seats = Seats()
    with client.open(id, [seats.book]) as tx:
        meet_a_conflict(client, tx)
        with pytest.raises(agenttx.ConflictError, match=id) as conflict:
            tx.commit()
        assert (conflict.value.stale_step, conflict.value.transaction_id) == (2, id)
        assert tx.call("kv.get", {"key": id}, replaces=2)["value"] == 2
        tx.commit()
    assert (status(id), seats.taken) == ("COMMITTED", ["1A"])


@pytest.mark.parametrize(("policy", "kept"), [({"on_conflict": "keep"}, ["1A"]), ({}, [])])
def test_block_keeps_the_work_only_by_policy(client: agenttx.Client, id: str, policy: Any, kept: list[str]) -> None:
    seats = Seats()
    with pytest.raises(agenttx.NodeError) as refused, client.transaction(id, tools=[seats.book], policy=policy) as tx:
        meet_a_conflict(client, tx)
    assert seats.taken == kept
    assert isinstance(refused.value, agenttx.ConflictError) == (status(id) == "ACTIVE") == bool(kept)


def test_undo_step_keeps_the_later_ones(client: agenttx.Client, id: str) -> None:
    seats = Seats()
    with client.open(id, [seats.book]) as tx:
        tx.answer_all((seat, "book", {"seat": seat}) for seat in ("1A", "2B", "3C"))
        tx.call("kv.put", {"key": id, "value": agenttx.ref(3)})
        tx.undo_step(1)
        with pytest.raises(agenttx.NodeError, match="4"):
            tx.undo_step(3)
        with pytest.raises(ValueError, match="from 1"):
            tx.undo_step(0)
        undone, behind = tx.answer_all([("u", "undo_step", {"step": 2}), ("b", "book", {"seat": "5E"})])
        assert (undone.ok, undone.output, behind.step) == (True, None, 5)
        assert "2" in undone.content
        tx.commit()
    assert seats.taken == ["3C", "5E"]


def test_function_waits_for_its_lock(client: agenttx.Client, id: str) -> None:
    @agenttx.tool(undo=lambda _: None, locks="order:${args.order_id}", timeout=3, tries=1)
    def refund(order_id: str) -> str:
        return order_id

    with client.open(id, [refund]) as first, client.transaction(tools=[refund]) as second:
        first.call(refund, {"order_id": id})
        kept_out = second.answer("1", "refund", {"order_id": id})
        assert kept_out.category == "conflict"
        first.commit()
        assert second.call(refund, {"order_id": id}) == id


def test_undo_gets_what_nobody_is_shown(client: agenttx.Client, id: str) -> None:
    restored: list[object] = []

    @agenttx.tool(undo=restored.append)
    def reprice() -> agenttx.Result[dict[str, int], list[tuple[str, int]]]:
        return agenttx.Result({"changed": 1}, for_undo=[("old-price", 7)])

    with client.open(id, [reprice]) as tx:
        assert tx.answer("1", "reprice").content == 'Step 1 succeeded: {"changed":1}'
    assert [step["outputJson"] for step in inspect(id)["steps"]] == ['{"changed":1}']
    client.open(id, [reprice]).rollback()
    assert restored == [[("old-price", 7)]]


def test_sagas_undo_gets_what_nobody_is_shown(client: agenttx.Client, id: str) -> None:
    restored: list[set[str]] = []
    shown: list[int] = []

    def reprice() -> agenttx.Result[int, set[str]]:
        return agenttx.Result(1, for_undo={"old-price"})

    def body(tx: agenttx.Saga) -> None:
        shown.append(tx.step("reprice", reprice, restored.append))
        raise KeyboardInterrupt if len(shown) == 1 else KeyError

    with pytest.raises(KeyboardInterrupt):
        client.run(id, body)
    with pytest.raises(agenttx.RolledBack):
        client.run(id, body)
    assert (shown, restored, inspect(id)["steps"][0]["outputJson"]) == ([1, 1], [{"old-price"}], "1")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"id": None}, "needs an id"),
        ({"id": ""}, "id is empty"),
        ({"id": "x", "wait": -1}, "wait must be"),
        ({"id": "x", "tools": Seats().book}, r"tools=\[book\]"),
        ({"id": "x", "agents": "a"}, "unknown option 'agents'"),
    ],
)
def test_open_names_bad_input(client: agenttx.Client, arguments: dict[str, Any], problem: str) -> None:
    with pytest.raises((TypeError, ValueError), match=problem):
        client.open(**arguments)


def test_a_call_after_a_detach_without_the_node_says_that_it_is_closed(id: str) -> None:
    with contextlib.ExitStack() as running:
        node = running.enter_context(agenttx.testing.node())
        with node.client.open(id, [Seats().book]) as tx:
            running.close()
    with pytest.raises(agenttx.AgentTxError, match="closed in this process"):
        tx.call("book", {"seat": "1A"})
