import asyncio
import os
from typing import Any

import pytest
from helpers import status

import agenttx
from agenttx import ref


class Shop:
    def __init__(self) -> None:
        self.done: list[str] = []
        self.tools = [agenttx.tool(undo=self.done.remove)(do) for do in (self.pick, self.ship, self.bill)]

    def pick(self, customer_id: str) -> str:
        self.done.append(customer_id)
        return customer_id

    def ship(self, item: str) -> str:
        self.done.append(item)
        return item

    def bill(self, customer_id: str) -> str:
        if customer_id != "cus_17":
            raise LookupError(f"customer_id '{customer_id}' not found")
        self.done.append("bill")
        return "bill"


def slip(tx: agenttx.Transaction, customer_id: str) -> agenttx.Answer:
    """Pick a wrong customer, which shows at step 3."""
    tx.answer("1", "pick", {"customer_id": "cus_71"})
    tx.answer("2", "ship", {"item": "lamp"})
    return tx.answer("3", "bill", {"customer_id": customer_id})


def redo(customer_id: str, **more: object) -> dict[str, object]:
    return {"step": 1, "tool": "pick", "arguments": {"customer_id": customer_id}, **more}


def test_guess_is_offered_and_redo_step_takes_it_up(client: agenttx.Client) -> None:
    shop = Shop()
    with client.transaction(tools=shop.tools) as tx:
        failed = slip(tx, "cus_71")
        assert (failed.cause_step, failed.cause_is_guess, failed.offered_step, failed.next_step) == (1, True, 1, 3)
        assert "redo_step" in failed.content
        assert shop.done == ["cus_71", "lamp"]

        repaired, behind = tx.answer_all(
            [("4", "redo_step", redo("cus_17", update_copies=True)), ("5", "ship", {"item": "desk"})]
        )
        assert repaired.content.splitlines()[:3] == [
            'Step 1 succeeded: "cus_17"',
            'Step 2 (ship "lamp") was replayed: "lamp"',
            'Step 3 (bill "cus_17") was replayed: "bill"',
        ]
        assert (repaired.step, repaired.replayed) == (1, {2: "lamp", 3: "bill"})
        assert behind.content.startswith("This call was not run: an earlier call took steps back")
    assert shop.done == ["cus_17", "lamp", "bill"]


def test_program_replaces_a_step(client: agenttx.Client) -> None:
    shop = Shop()
    with client.transaction(tools=shop.tools) as tx:
        slip(tx, "cus_71")
        assert tx.call("pick", {"customer_id": "cus_17"}, replaces=1, update_copies=True) == "cus_17"
    assert shop.done == ["cus_17", "lamp", "bill"]


def test_redo_that_was_not_offered_is_an_answer(client: agenttx.Client) -> None:
    shop = Shop()
    with client.transaction(tools=shop.tools) as tx:
        tx.answer_all([("1", "pick", {"customer_id": "cus_71"}), ("2", "ship", {"item": "lamp"})])
        refused = tx.answer("3", "redo_step", redo("cus_17"))
        assert (refused.ok, shop.done) == (False, ["cus_71", "lamp"])
        assert 'ship "lamp"' in refused.content
        assert tx.answer("4", "redo_step", redo("cus_17")).ok
    assert shop.done == ["cus_17", "lamp"]


def test_unfinished_repair_is_not_committed(client: agenttx.Client, id: str) -> None:
    def stop_short(tx: agenttx.Transaction) -> int:
        slip(tx, "cus_71")
        stopped = tx.answer("4", "redo_step", redo("cus_17"))
        assert "cus_71" in stopped.replay_stopped
        return stopped.next_step

    shop = Shop()
    with pytest.raises(agenttx.NodeError) as refused, client.transaction(id, tools=shop.tools) as tx:
        stop_short(tx)
    assert (refused.value.code, status(id), shop.done) == ("failed_precondition", "ROLLED_BACK", [])

    with client.transaction(tools=shop.tools) as tx:
        tx.rollback(to_step=stop_short(tx))
    assert shop.done == ["cus_17", "lamp"]


def test_failure_in_a_replay_keeps_the_output_of_the_repair(client: agenttx.Client) -> None:
    with client.transaction(tools=Shop().tools) as tx:
        assert not slip(tx, ref(1)).cause_is_guess
        failed = tx.answer("4", "redo_step", redo("cus_72"))
        assert (failed.ok, failed.step) == (False, 3)
        assert failed.content.startswith('Step 1 succeeded: "cus_72"\nStep 2 (ship "lamp") was replayed: "lamp"\n')
        tx.rollback()


def test_any_id_runs_once_though_replies_are_lost() -> None:
    shop = Shop()
    calls = [("a", "x"), ("a", "x"), ("a", "y"), ("", "z"), (None, "z"), ("\ud800" + "s" * 900, "z")]
    with agenttx.Client(os.environ["TEST_LOSSY_URL"]).transaction(tools=shop.tools) as tx:
        answers = tx.answer_all((id, "ship", {"item": item}) for id, item in calls)
    assert shop.done == ["x", "y", "z", "z", "z"]
    assert [answer.id for answer in answers] == [id or "" for id, _ in calls]
    assert [answer.repeated for answer in answers] == [False, True, False, False, False, False]
    assert answers[0].content == 'Step 1 succeeded: "x"'
    assert answers[1].content.startswith('Step 1 returned earlier: "x"\n')


def test_large_outputs_are_found_under_one_id(client: agenttx.Client) -> None:
    @agenttx.tool(read_only=True)
    def large(letter: str) -> str:
        return letter * (5 << 20)

    with client.transaction(tools=[large]) as tx:
        outputs = [tx.answer("same", "large", {"letter": letter}).output for letter in "ab"]
    assert [(output[0], len(output)) for output in outputs] == [("a", 5 << 20), ("b", 5 << 20)]


@pytest.mark.parametrize(
    ("tools", "names"),
    [
        ([], []),
        (["kv.list"], ["kv_list", "redo_step", "undo_step"]),
        (["kv.list", Shop().tools[0]], ["kv_list", "pick", "redo_step", "undo_step"]),
    ],
)
def test_model_has_only_the_given_tools(client: agenttx.Client, id: str, tools: list[Any], names: list[str]) -> None:
    with client.transaction(tools=tools) as tx:
        assert sorted(tool.name for tool in tx.tools()) == names
        assert tx.answer("1", "kv_list", "null").ok == bool(names)
        assert tx.answer("2", "kv.put", {"key": id}).category == "unknown_tool"
        assert tx.call("kv.put", {"key": id})["key"] == id


def test_model_has_every_tool_by_default(id: str) -> None:
    async def main() -> None:
        async with agenttx.AsyncClient().transaction() as tx:
            assert {"kv_put", "fs_write", "redo_step"} <= {tool.name for tool in await tx.tools()}
            assert (await tx.answer(None, "kv_put", {"key": id})).output["key"] == id

    asyncio.run(main())


def test_one_name_is_not_a_list_of_tools(client: agenttx.Client) -> None:
    with pytest.raises(TypeError, match="takes a list"), client.transaction(tools="kv.put"):
        pass
