"""Held calls, and commits that wait for a person."""

import asyncio
import contextlib
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pytest
from helpers import PATIENCE, Seats, approve, inspect, reject, status, until

import agenttx


class Bank(Seats):
    """Also has a tool, refund, that may need approval."""

    def __init__(self, approval: Any = lambda cents: cents > 100) -> None:
        super().__init__()
        self.paid: list[int] = []

        @agenttx.tool(irreversible=True, approval=approval)
        def refund(cents: int, note: str = "") -> dict[str, str]:
            if note == "closed":
                raise agenttx.Refused("the account is closed")
            self.paid.append(cents)
            return {"id": f"r{cents}"}

        self.tools: list[Any] = [self.book, refund]


def ask(client: agenttx.Client, id: str, bank: Bank, note: str = "") -> None:
    """Leave a transaction that has booked a seat, and whose refund awaits approval."""
    with pytest.raises(agenttx.AwaitingApproval) as awaiting, client.transaction(id, tools=bank.tools, agent=id) as tx:
        tx.answer_all([("a", "book", {"seat": "1A"}), ("b", "refund", {"cents": 500, "note": note})])
    assert awaiting.value.transaction_id == id
    assert (status(id), bank.taken, bank.paid) == ("AWAITING_APPROVAL", ["1A"], [])


@contextlib.contextmanager
def approved(id: str) -> Iterator[None]:
    """Approve before the block. The approver's request lasts until the block has run the held calls."""
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(approve, id)
        until(lambda: reply.done() or inspect(id)["approval"]["event"] != "REQUESTED")
        yield
        reply.result()


@pytest.mark.parametrize(
    ("approval", "small_is_held"),
    [
        (True, True),
        ({}, True),
        ({"properties": {"cents": {"exclusiveMinimum": 100}}}, False),
        (lambda cents: cents > 100, False),
        (lambda **arguments: arguments["cents"] > 100, False),
    ],
)
def test_which_calls_are_held(client: agenttx.Client, id: str, approval: Any, small_is_held: bool) -> None:
    bank = Bank(approval)
    with client.open(id, bank.tools) as tx:
        small, large = tx.answer_all([("a", "refund", {"cents": 100}), ("b", "refund", {"cents": 101})])
    assert (small.held, bank.paid) == (small_is_held, [] if small_is_held else [100])
    assert (large.ok, large.held, large.output) == (True, True, None)
    assert large.content.startswith("Step 2 has not run")


@pytest.mark.parametrize(
    ("predicate", "why"),
    [(lambda cents: 1 / 0, "approval check failed: ZeroDivisionError"), (lambda: None, "neither true nor false")],
)
def test_a_predicate_without_an_answer_fails_the_step(
    client: agenttx.Client, id: str, predicate: Any, why: str
) -> None:
    bank = Bank(predicate)
    with client.transaction(id, tools=bank.tools) as tx, pytest.raises(agenttx.StepError, match=why):
        tx.call("refund", {"cents": 1})
    assert (bank.paid, status(id)) == ([], "COMMITTED")


@pytest.mark.parametrize("approval", ["yes", None, lambda arguments: True])
def test_an_unfit_approval_is_refused_at_once(approval: Any) -> None:
    with pytest.raises(TypeError, match="the approval of 'refund'"):
        Bank(approval)


def test_a_held_call_has_no_result_but_can_be_referred_to(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    with client.open(id, bank.tools) as tx:
        held = tx.call("refund", {"cents": 500})
        for use in (bool, str, list, lambda r: r["id"], lambda r: r.get("id"), lambda r: f"{r}", lambda r: r == {}):
            with pytest.raises(agenttx.AgentTxError, match="step 1 is held"):
                use(held)
        assert isinstance(tx.call("book", {"seat": agenttx.ref(held.step, "id")}), agenttx.Held)
        with pytest.raises(agenttx.AgentTxError, match="does not await approval"):
            tx.wait_for_decision()
        with pytest.raises(agenttx.AwaitingApproval):
            tx.commit()
        with pytest.raises(agenttx.AwaitingApproval):
            tx.wait_for_decision(timeout=0.05)
        with approved(id):
            assert tx.wait_for_decision(PATIENCE).committed
    assert (status(id), bank.paid, bank.taken) == ("COMMITTED", [500], ["r500"])
    assert client.request("RevertTransaction", {"transactionId": id, "dryRun": True})["irreversible"]


def test_a_later_process_runs_the_approved_calls(client: agenttx.Client, id: str) -> None:
    ask(client, id, Bank())
    later = Bank()
    with approved(id), client.open(id, later.tools) as tx:
        decision = tx.wait_for_decision(PATIENCE)
    assert (decision.outcome, later.paid) == ("committed", [500])
    assert "Ada" in decision.by


def test_serve_runs_the_approved_calls(client: agenttx.Client, id: str) -> None:
    bank, stop = Bank(), threading.Event()
    ask(client, id, bank)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.serve, bank.tools, id, stop=stop)
        try:
            approve(id)
            until(lambda: status(id) == "COMMITTED")
        finally:
            stop.set()
    assert bank.paid == [500]


def test_an_error_in_a_later_block_leaves_the_request(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    ask(client, id, bank)
    with pytest.raises(agenttx.AwaitingApproval) as awaiting, client.transaction(id, tools=bank.tools):
        raise KeyError("a bug")
    assert isinstance(awaiting.value.__cause__, KeyError)
    assert (status(id), bank.taken) == ("AWAITING_APPROVAL", ["1A"])


def test_a_returned_and_a_rejected_transaction_go_on(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    ask(client, id, bank, "closed")
    with client.open(id, bank.tools) as tx:
        with approved(id):
            returned = tx.wait_for_decision(PATIENCE)
        assert (returned.outcome, returned.committed) == ("returned", False)
        assert "the account is closed" in returned.content
        tx.call("refund", {"cents": 400}, replaces=2)
        with pytest.raises(agenttx.AwaitingApproval):
            tx.commit()
        reject(id, "too much")
        rejected = tx.wait_for_decision(PATIENCE)
        assert (rejected.outcome, rejected.reason) == ("rejected", "too much")
        assert tx.call("refund", {"cents": 50}) == {"id": "r50"}
    assert (bank.taken, bank.paid) == (["1A"], [50])


def test_a_rollback_ends_the_wait(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    ask(client, id, bank)
    with client.open(id, bank.tools) as tx, ThreadPoolExecutor() as pool:
        pool.submit(client.request, "RollbackTransaction", {"transactionId": id, "reason": "never mind"})
        decision = tx.wait_for_decision(PATIENCE)
    assert (decision.outcome, decision.reason, bank.taken) == ("ended", "never mind", [])


def test_async(id: str) -> None:
    async def is_large(cents: int) -> bool:
        return cents > 100

    async def work() -> None:
        async with client.transaction(id, tools=bank.tools) as tx:
            assert await tx.call("refund", {"cents": 5}) == {"id": "r5"}
            assert isinstance(await tx.call("refund", {"cents": 500}), agenttx.Held)

    async def main() -> agenttx.Decision:
        with pytest.raises(agenttx.AwaitingApproval):
            await work()
        async with client.open(id, bank.tools) as tx:
            return (await asyncio.gather(tx.wait_for_decision(PATIENCE), asyncio.to_thread(approve, id)))[0]

    client, bank = agenttx.AsyncClient(), Bank(is_large)
    assert asyncio.run(main()).committed
    assert bank.paid == [5, 500]


@dataclass
class Receipt:
    id: str


def saga(client: agenttx.Client, id: str, bank: Bank, receipt: Any = dict) -> str | None:
    def pay() -> Any:
        bank.paid.append(500)
        return receipt(id="r500")

    def body(tx: agenttx.Saga) -> str:
        tx.call("seat", "book", {"seat": "1A"})
        assert isinstance(tx.step("pay", pay, irreversible=True, approval=True), agenttx.Held)
        tx.call("another", "book", {"seat": agenttx.ref(2, "id")})
        return "done"

    return client.run(id, body, tools=bank.tools)


@pytest.mark.parametrize("receipt", [dict, Receipt])  # The second needs an exact copy, which moves its JSON.
def test_a_saga_waits_and_its_next_run_makes_the_approved_steps(client: agenttx.Client, id: str, receipt: Any) -> None:
    bank = Bank()
    for _ in range(2):
        with pytest.raises(agenttx.AwaitingApproval) as awaiting:
            saga(client, id, bank)
        assert (awaiting.value.result, status(id), bank.paid) == ("done", "AWAITING_APPROVAL", [])
    with approved(id):
        assert saga(client, id, bank, receipt) == "done"
    assert (status(id), bank.paid, bank.taken) == ("COMMITTED", [500], ["1A", "r500"])


def test_a_saga_that_was_opened_by_mistake_asks_again(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    with pytest.raises(agenttx.AwaitingApproval):
        saga(client, id, bank)
    with approved(id), client.open(id, bank.tools) as tx:
        assert "run the saga again" in tx.wait_for_decision(PATIENCE).reason
    with pytest.raises(agenttx.AwaitingApproval):
        saga(client, id, bank)
    with approved(id):
        assert saga(client, id, bank) == "done"
    assert bank.paid == [500]


def test_a_rejected_saga_is_undone(client: agenttx.Client, id: str) -> None:
    bank = Bank()
    with pytest.raises(agenttx.AwaitingApproval):
        saga(client, id, bank)
    reject(id, "too much")
    with pytest.raises(agenttx.RolledBack, match="a person rejected it: too much"):
        saga(client, id, bank)
    assert (bank.paid, bank.taken) == ([], [])


def test_short_turns_leave_no_approved_call_in_doubt(client: agenttx.Client, id: str) -> None:
    bank, amounts = Bank(), list(range(101, 141))
    with client.open(id, bank.tools) as tx:
        tx.answer_all((None, "refund", {"cents": cents}) for cents in amounts)
        with pytest.raises(agenttx.AwaitingApproval):
            tx.commit()
    with approved(id), contextlib.suppress(agenttx.EndedError):
        while status(id) == "COMMITTING":
            with client.open(id, bank.tools):
                time.sleep(random.uniform(0, 0.02))
    assert (status(id), bank.paid) == ("COMMITTED", amounts)
