import asyncio
import sqlite3
import threading

import pytest
from helpers import status

import agenttx


class Seats:
    def __init__(self) -> None:
        self.taken: list[str] = []
        self.tools = [agenttx.tool(undo=self.taken.remove)(self.book)]

    def book(self, seat: str) -> str:
        if seat in self.taken:
            raise ValueError(f"seat {seat} already exists")
        self.taken.append(seat)
        return seat


PARALLEL = [(f"call-{i}", "book", {"seat": seat}) for i, seat in enumerate("abbc")]


def check_parallel(answers: list[agenttx.Answer], seats: Seats) -> None:
    assert [(answer.id, answer.ok) for answer in answers] == [(f"call-{i}", i < 2) for i in range(4)]
    assert "Hint: " in answers[2].content
    assert "not run" in answers[3].content
    assert seats.taken == ["a", "b"][: answers[2].next_step - 1]


def test_calls_behind_a_rewind_are_not_run(client: agenttx.Client) -> None:
    seats = Seats()
    with client.transaction(tools=seats.tools) as tx:
        check_parallel(tx.answer_all(PARALLEL, on_failure="rewind"), seats)
        tx.rollback()


def test_gathered_calls_keep_their_order() -> None:
    async def main() -> None:
        seats = Seats()
        async with agenttx.AsyncClient().transaction(tools=seats.tools) as tx:
            gathered = await asyncio.gather(*(tx.answer(*call) for call in PARALLEL))
            assert [answer.ok for answer in gathered] == [True, True, False, True]
            assert seats.taken == ["a", "b", "c"]

    asyncio.run(main())


def test_models_mistakes_are_answers(client: agenttx.Client) -> None:
    with client.transaction() as tx:
        answers = tx.answer_all([("1", "kv.put", '{"key": '), ("2", "kv.pot", "{}"), ("3", "", None)])
    assert [answer.category for answer in answers] == ["malformed_json", "unknown_tool", ""]
    assert "not run" in answers[2].content


def test_replay(client: agenttx.Client, id: str) -> None:
    with client.transaction() as tx:
        tx.call("kv.put", {"key": id, "value": 1})
        tx.call("kv.put", {"key": f"{id}-pick", "value": "wrong"})
        failed = tx.answer("get", "kv.get", {"key": agenttx.ref(2, "value")}, on_failure="rewind")
        assert failed.next_step == 2
        assert failed.replay_offer.startswith("Set replay to have step 3 run again")
        assert failed.replay_offer not in failed.content

        failed = tx.answer("again", "kv.put", {"key": f"{id}-pick", "value": "still wrong"}, replay=True)
        assert failed.content.startswith(f'Step 2 succeeded: {{"key":"{id}-pick","value":"still wrong"}}\nStep 3 ')

        repaired = tx.answer("repair", "kv.put", {"key": f"{id}-pick", "value": id}, replay=True)
        assert (repaired.output["value"], repaired.replayed) == (id, {3: {"key": id, "value": 1}})
        assert f' was replayed: {{"key":"{id}","value":1}}' in repaired.content


def test_functions_run_in_the_callers_thread(client: agenttx.Client) -> None:
    db = sqlite3.connect(":memory:")
    db.execute("create table t (x)")

    @agenttx.tool(undo=lambda row: db.execute("delete from t where rowid = ?", [row]))
    def insert() -> int | None:
        return db.execute("insert into t values (1)").lastrowid

    with client.transaction(tools=[insert]) as tx:
        assert [tx.call(insert), tx.call(insert)] == [1, 2]
        tx.rollback(to_step=2)
    assert db.execute("select rowid from t").fetchall() == [(1,)]
    db.close()


def test_rollback_from_outside_runs_undos_while_the_code_is_busy(client: agenttx.Client, id: str) -> None:
    seats = Seats()
    with client.transaction(id, tools=seats.tools) as tx:
        tx.call("book", {"seat": "a"})
        assert client.request("RollbackTransaction", {"transactionId": id})["rolledBack"]
        assert seats.taken == []
        tx.rollback()


def test_interrupt_in_a_function_undoes_the_rest_and_names_it(client: agenttx.Client) -> None:
    @agenttx.tool(undo=print)
    def charge() -> None:
        raise KeyboardInterrupt

    seats = Seats()
    with pytest.raises(KeyboardInterrupt) as raised, client.transaction(tools=[charge, *seats.tools]) as tx:  # noqa: PT012
        tx.call("book", {"seat": "a"})
        tx.call(charge)
    assert seats.taken == []
    assert "step 2 ('charge') is in doubt" in raised.value.__notes__[0]


def test_cancelled_block_lets_its_function_finish_and_undoes_it(id: str) -> None:
    events: list[str] = []

    async def main() -> None:
        @agenttx.tool(undo=events.append)
        async def book() -> str:
            task.cancel()
            await asyncio.sleep(0.1)
            events.append("done")
            return "undone"

        async def agent() -> None:
            async with agenttx.AsyncClient().transaction(id, tools=[book]) as tx:
                await tx.call(book)

        task = asyncio.create_task(agent())
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert (events, status(id)) == (["done", "undone"], "ROLLED_BACK")


def test_failed_undo_is_not_hidden_by_the_first_error(client: agenttx.Client) -> None:
    book = agenttx.tool(name="book", undo=lambda _: 1 / 0)(lambda: 1)
    with pytest.raises(agenttx.ResidueError, match="is not undone") as raised, client.transaction(tools=[book]) as tx:  # noqa: PT012
        tx.call(book)
        raise ValueError("no")
    assert isinstance(raised.value.__cause__, ValueError)


def test_deferred_function_runs_after_the_commit(client: agenttx.Client) -> None:
    sent = threading.Event()
    mail = agenttx.tool(name="mail", deferred=True)(lambda: sent.set())
    with client.transaction(tools=[mail]) as tx:
        assert tx.call(mail) == {"staged": True}
        assert not sent.is_set()
    assert sent.is_set()


def test_effects_that_have_not_left_raise_after_the_commit(client: agenttx.Client, id: str) -> None:
    refund = agenttx.tool(name="refund", deferred=True)(lambda: 1 / 0)

    def body(tx: agenttx.Saga) -> str:
        tx.step("book", int, lambda _: pytest.fail("undone"))
        tx.call("refund", "refund")
        return "booked"

    with pytest.raises(agenttx.UndeliveredError, match="is committed") as raised:
        client.run(id, body, tools=[refund])
    assert raised.value.result == "booked"
    assert raised.value.effects[0].startswith("step 2 (refund) is parked: ")


def test_misused_functions_fail_and_do_not_hang(client: agenttx.Client) -> None:
    @agenttx.tool(read_only=True)
    async def asynchronous() -> None: ...

    @agenttx.tool(read_only=True)
    def nested() -> None:
        tx.call("kv.list")

    with client.transaction(tools=[asynchronous, nested]) as tx:
        with pytest.raises(agenttx.StepError, match="AsyncClient"):
            tx.call(asynchronous)
        with pytest.raises(agenttx.StepError, match="waiting for it"):
            tx.call(nested)
