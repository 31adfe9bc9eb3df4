"""The adapter, on real LangGraph. Each turn has a client and a graph of its own, as another process would."""

import asyncio
from typing import Any

import pytest
from helpers import Seats, status
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import agenttx
import agenttx.langgraph

HELLO = {"messages": [("user", "Hello.")]}


def calls(*made: tuple[str, dict[str, Any]]) -> AIMessage:
    """As some models do, it uses the same ids in every message."""
    return AIMessage("", tool_calls=[{"id": f"call_{i}", "name": n, "args": a} for i, (n, a) in enumerate(made)])


class Agent:
    def __init__(self, id: str, mode: str) -> None:
        self.id, self.mode, self.saver = id, mode, InMemorySaver()
        self.seats, self.mails = Seats(), list[str]()
        self.tools: list[Any] = [self.seats.book, agenttx.tool(deferred=True)(self.mail)]
        self.script: list[AIMessage] = []
        self.offered: list[str] = []
        self.asks_approval = self.crashes = self.allow_redo = False
        self.breakpoints: list[str] = []

    def mail(self, text: str) -> None:
        self.mails.append(text)

    def graph(self) -> Any:
        def think(state: MessagesState) -> MessagesState:
            self.offered = sorted(tool["function"]["name"] for tool in agenttx.langgraph.tools())
            return {"messages": [self.script[sum(isinstance(m, AIMessage) for m in state["messages"])].model_copy()]}

        def crash(update: Any) -> Any:
            if self.crashes:
                raise ConnectionError("the calls have run, and their results are not saved")
            return update

        def approve(state: MessagesState) -> None:
            if self.asks_approval:
                interrupt("May I?")

        builder = StateGraph(MessagesState).add_node("model", think).add_node("approve", approve)
        builder.add_node("tools", agenttx.langgraph.tool_node | crash)
        builder.add_edge(START, "model").add_edge("tools", "model").add_edge("approve", END)
        builder.add_conditional_edges("model", lambda state: "approve" if state["messages"][-1].content else "tools")
        return builder.compile(self.saver, interrupt_before=self.breakpoints)

    def turn(self, input: Any, done: Any = True, limit: int = 25) -> agenttx.langgraph.Run:
        config: RunnableConfig = {"configurable": {"thread_id": self.id}, "recursion_limit": limit}

        async def awaited() -> agenttx.langgraph.Run:
            async with agenttx.AsyncClient().open(self.id, self.tools) as tx:
                return await agenttx.langgraph.ainvoke(
                    tx, self.graph(), input, config, done=done, allow_redo=self.allow_redo
                )

        if self.mode == "async":
            return asyncio.run(awaited())
        with agenttx.Client().open(self.id, self.tools) as tx:
            return agenttx.langgraph.invoke(tx, self.graph(), input, config, done=done, allow_redo=self.allow_redo)

    def world(self) -> tuple[str, list[str], list[str]]:
        return status(self.id), self.seats.taken, self.mails


OPEN, FINISHED = ("ACTIVE", ["1A"], list[str]()), ("COMMITTED", ["1A"], ["Booked."])


@pytest.fixture(params=["sync", "async"])
def agent(id: str, request: pytest.FixtureRequest) -> Agent:
    made = Agent(id, request.param)
    made.script = [calls(("book", {"seat": "1A"}), ("mail", {"text": "Booked."})), AIMessage("Done.")]
    return made


def test_interrupt_commits_nothing_until_it_is_resumed(agent: Agent) -> None:
    agent.asks_approval = True
    paused = agent.turn(HELLO)
    assert (paused.paused, paused.committed, [i.value for i in paused.interrupts]) == (True, False, ["May I?"])
    assert list(paused.state) == ["messages"]
    assert agent.world() == OPEN
    assert agent.turn(Command(resume=True)).committed
    assert agent.world() == FINISHED
    assert agent.offered == ["book", "mail", "undo_step"]
    with pytest.raises(agenttx.EndedError):
        agent.turn(HELLO)


def test_interrupt_inside_a_tool_commits_nothing(agent: Agent) -> None:
    def ask(question: str) -> None:
        interrupt(question)

    agent.tools.append(agenttx.tool(read_only=True)(ask))
    agent.script.insert(1, calls(("ask", {"question": "May I?"})))
    with pytest.raises(agenttx.StepError, match="in a node before the tools"):
        agent.turn(HELLO)
    assert agent.world() == OPEN


@pytest.mark.parametrize(("allowed", "taken"), [(False, ["1A"]), (True, ["9Z"])])
def test_redo_step_runs_no_tool_unless_allowed(agent: Agent, allowed: bool, taken: list[str]) -> None:
    agent.allow_redo = allowed
    agent.script.insert(1, calls(("redo_step", {"step": 1, "tool": "book", "arguments": {"seat": "9Z"}})))
    agent.turn(HELLO)
    assert (agent.world(), "redo_step" in agent.offered) == (("COMMITTED", taken, ["Booked."]), allowed)


def test_tool_runs_only_under_the_name_that_the_graph_knows(agent: Agent) -> None:
    agent.tools.append(agenttx.tool(deferred=True, name="mail.send")(agent.mail))
    agent.script.insert(1, calls(("mail.send", {"text": "Unseen."})))
    agent.turn(HELLO)
    assert agent.world() == FINISHED


def test_a_commit_that_awaits_approval_is_not_reported_as_made(agent: Agent) -> None:
    agenttx.Client().open(agent.id, policy={"approval": True}).detach()
    run = agent.turn(HELLO)
    assert (run.awaiting_approval, run.committed) == (True, False)
    assert agent.world() == ("AWAITING_APPROVAL", ["1A"], [])


def test_breakpoint_commits_nothing(agent: Agent) -> None:
    agent.breakpoints = ["approve"]
    assert agent.turn(HELLO).paused
    assert agent.world() == OPEN
    agent.turn(None)
    assert agent.world() == FINISHED


def test_recursion_limit_commits_nothing(agent: Agent) -> None:
    with pytest.raises(GraphRecursionError):
        agent.turn(HELLO, limit=2)
    assert agent.world() == OPEN
    agent.turn(None)
    assert agent.world() == FINISHED


def test_graph_that_raised_repeats_no_write(agent: Agent) -> None:
    agent.script[:0] = [calls(("book", {"seat": "0Z"}), ("mail", {"text": "First."})), AIMessage("More?")]
    agent.turn(HELLO, done=False)
    agent.crashes = True
    with pytest.raises(ConnectionError):
        agent.turn(HELLO)
    assert agent.world() == ("ACTIVE", ["0Z", "1A"], [])
    agent.crashes = False
    with pytest.raises(agenttx.AgentTxError, match="input None"):
        agent.turn(HELLO)
    agent.turn(None)
    assert agent.world() == ("COMMITTED", ["0Z", "1A"], ["First.", "Booked."])


def test_users_code_says_when_a_conversation_is_done(agent: Agent) -> None:
    def said_bye(state: MessagesState) -> bool:
        return any(isinstance(m, HumanMessage) and m.content == "Bye." for m in state["messages"])

    async def awaited(state: MessagesState) -> bool:
        return False

    agent.script += [AIMessage("Yes?"), AIMessage("Bye.")]
    assert not agent.turn(HELLO, done=said_bye).committed
    with pytest.raises(TypeError, match="must not be async"):
        agent.turn(HELLO, done=awaited)
    assert agent.world() == OPEN
    assert agent.turn({"messages": [("user", "Bye.")]}, done=said_bye).committed
    assert agent.world() == FINISHED


def test_failures_go_to_the_model(agent: Agent) -> None:
    slip = calls(("book", {"place": "1A"}), ("fly", {}))
    slip.invalid_tool_calls = [{"type": "invalid_tool_call", "id": "x", "name": "book", "args": "{1A", "error": None}]
    agent.script.insert(0, slip)
    answers = [m for m in agent.turn(HELLO).state["messages"] if isinstance(m, ToolMessage)]
    assert [(m.tool_call_id, m.status) for m in answers] == [
        *((id, "error") for id in ("call_0", "call_1", "x")),
        *((id, "success") for id in ("call_0", "call_1")),
    ]
    assert "seat" in answers[0].content
    assert agent.world() == FINISHED


def test_call_in_doubt_stops_the_graph(agent: Agent) -> None:
    @agenttx.tool(undo=print)
    def charge() -> None:
        raise agenttx.Unknown("no answer")

    agent.tools.append(charge)
    agent.script.insert(1, calls(("charge", {})))
    with pytest.raises(agenttx.StepError, match="charge"):
        agent.turn(HELLO)
    assert agent.world() == ("NEEDS_ATTENTION", ["1A"], [])


def test_parallel_look_ups_overlap(id: str) -> None:
    agent, barrier = Agent(id, "async"), asyncio.Barrier(3)

    @agenttx.tool(read_only=True, tries=1)
    async def look(n: int) -> int:
        await barrier.wait()
        return n

    agent.tools, agent.script = [look], [calls(*(("look", {"n": n}) for n in range(3))), AIMessage("Done.")]
    contents = [m.content for m in agent.turn(HELLO).state["messages"][2:5]]
    assert contents == [f"Step {n + 1} succeeded: {n}" for n in range(3)]


def test_graph_needs_a_turn(client: agenttx.Client, id: str) -> None:
    graph, block = Agent(id, "sync").graph(), client.transaction()
    with pytest.raises(agenttx.AgentTxError, match="needs a transaction"):
        graph.invoke(HELLO, {"configurable": {"thread_id": id}})
    with pytest.raises(TypeError, match=r"Client\.open"), block as tx:
        agenttx.langgraph.invoke(tx, graph, HELLO, done=True)  # type: ignore[arg-type]
