"""Runs a LangGraph graph's tool calls in a transaction, which commits only when the agent has finished.

    graph = builder.add_node("tools", agenttx.langgraph.tool_node).compile(checkpointer)
    with client.open(task_id, [refund, mail]) as tx:
        run = agenttx.langgraph.invoke(tx, graph, input, config, done=True)

The model's node gets its tools from tools(). The conversation is the state's "messages".
"""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, StateSnapshot

from ._answer import Answer, ToolCall, ToolInfo
from ._async import AsyncTurn
from ._errors import AgentTxError, AwaitingApproval, StepError, UndeliveredError
from ._sync import Turn

__all__ = ["Run", "ainvoke", "invoke", "tool_node", "tools"]

_KEY = "__agenttx"  # LangGraph keeps a name with two underscores out of checkpoints.
_INTERRUPT = "__interrupt__"
_REDO = "redo_step"
_MODELS_NAME = re.compile(r"[a-zA-Z0-9_-]{0,64}")

Done = bool | Callable[[Any], object]


@dataclass
class Run:
    """How one run of a graph ended."""

    state: Any = None
    """The graph's output, or its state when it paused."""
    paused: bool = False
    """It stopped at interrupt() or at a breakpoint."""
    interrupts: list[Interrupt] = field(default_factory=list)
    committed: bool = False
    awaiting_approval: bool = False
    """It is done, and the commit waits for a person: see tx.wait_for_decision."""


class _Bound(NamedTuple):
    tx: Any
    tools: list[ToolInfo]
    guarded: bool
    """The graph may pause for approval, and can tell a call only by its name."""


def invoke(
    tx: Turn,
    graph: Pregel[Any, Any, Any, Any],
    input: Any,
    config: RunnableConfig | None = None,
    *,
    done: Done,
    context: Any = None,
    allow_redo: bool = False,
) -> Run:
    """Run the graph in tx, and commit if it reaches its end and the task is done. Nothing is ever undone here.

    Args:
        tx: From client.open. A graph that pauses or raises leaves it open, for a later turn in any process.
        graph: A compiled graph with tool_node.
        input: As for graph.invoke: new input, Command(resume=...), or None to go on after a crash or an error.
        config: As for graph.invoke.
        done: Whether the graph's end is the task's end, or a function that tells that from the final state.
        context: As for graph.invoke.
        allow_redo: Offer redo_step although the graph can pause. It runs any tool, so a graph that asks for
            approval by a call's name must ask for this one too.
    """
    _check_turn(tx, Turn, "Client.open, or use ainvoke")
    if _starts_anew(graph, input):
        _check_nothing_is_cut_short(graph.get_state(config or {}))
    run, bound = Run(), _bind(config, tx, tx.tools(), guarded=bool(graph.checkpointer) and not allow_redo)
    for chunk in graph.stream(input, bound, context=context, **_stream_options(graph)):
        _note(run, *chunk)
    if _is_finished(run, done):
        with _committing(run):
            tx.commit()
    return run


async def ainvoke(
    tx: AsyncTurn,
    graph: Pregel[Any, Any, Any, Any],
    input: Any,
    config: RunnableConfig | None = None,
    *,
    done: Done,
    context: Any = None,
    allow_redo: bool = False,
) -> Run:
    """See invoke."""
    _check_turn(tx, AsyncTurn, "AsyncClient.open, or use invoke")
    if _starts_anew(graph, input):
        _check_nothing_is_cut_short(await graph.aget_state(config or {}))
    run, bound = Run(), _bind(config, tx, await tx.tools(), guarded=bool(graph.checkpointer) and not allow_redo)
    async for chunk in graph.astream(input, bound, context=context, **_stream_options(graph)):
        _note(run, *chunk)
    if _is_finished(run, done):
        with _committing(run):
            await tx.commit()
    return run


def tools() -> list[dict[str, Any]]:
    """Within a node of the graph, return the transaction's tools for model.bind_tools."""
    return [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
        for t in _bound().tools
    ]


def _check_turn(tx: object, kind: type, advice: str) -> None:
    # The block of client.transaction would commit a graph that has only paused.
    if not isinstance(tx, kind):
        raise TypeError(f"the transaction must come from {advice}")


def _starts_anew(graph: Pregel[Any, Any, Any, Any], input: object) -> bool:
    return bool(graph.checkpointer) and input is not None and not isinstance(input, Command)


def _check_nothing_is_cut_short(saved: StateSnapshot) -> None:
    """New input would drop the calls, and a model that never saw their results would make them again."""
    if saved.next and not saved.interrupts and (request := _last_request(saved.values)) and request.tool_calls:
        raise AgentTxError("the thread has unanswered tool calls, which may have run: first go on with the input None")


def _bind(config: RunnableConfig | None, tx: object, listed: list[ToolInfo], *, guarded: bool) -> RunnableConfig:
    config = config or {}
    listed = [tool for tool in listed if not (guarded and tool.name == _REDO)]
    return {**config, "configurable": {**config.get("configurable", {}), _KEY: _Bound(tx, listed, guarded)}}


def _bound() -> _Bound:
    bound: _Bound | None = get_config().get("configurable", {}).get(_KEY)
    if bound is None:
        raise AgentTxError("this graph needs a transaction: run it with agenttx.langgraph.invoke or ainvoke")
    return bound


def _stream_options(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Any]:
    # Only the updates tell of a breakpoint. A model's calls must be saved before they run, or a crash would
    # have it make them again under new ids.
    return {"stream_mode": ["updates", "values"], "durability": "sync" if graph.checkpointer else None}


def _note(run: Run, mode: object, chunk: Any) -> None:
    if mode == "values":
        run.state = {k: v for k, v in chunk.items() if k != _INTERRUPT} if isinstance(chunk, dict) else chunk
    elif _INTERRUPT in chunk:
        run.paused = True
        run.interrupts += chunk[_INTERRUPT]


def _is_finished(run: Run, done: Done) -> bool:
    if run.paused:
        return False
    verdict = done(run.state) if callable(done) else done
    if inspect.iscoroutine(verdict):  # It would count as true.
        verdict.close()
        raise TypeError("done must not be async")
    return bool(verdict)


@contextlib.contextmanager
def _committing(run: Run) -> Iterator[None]:
    try:
        yield
    except AwaitingApproval:
        run.awaiting_approval = True
        return
    except UndeliveredError as error:
        run.committed, error.result = True, run
        raise
    run.committed = True


def _last_request(state: Any) -> AIMessage | None:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return messages[-1] if messages and isinstance(messages[-1], AIMessage) else None


def _calls(state: Any) -> list[ToolCall]:
    """Return the calls of the last message, under the model's own ids."""
    request = _last_request(state)
    if request is None:
        raise AgentTxError('tool_node needs a state whose "messages" end with an AIMessage')
    # The node tells the model what is wrong with arguments that are no JSON.
    return [
        *(ToolCall(call["id"], call["name"], call["args"]) for call in request.tool_calls),
        *(ToolCall(call["id"], call["name"] or "", call["args"] or "") for call in request.invalid_tool_calls),
    ]


def _named_for_good(state: Any) -> list[ToolCall]:
    """Some models use the same ids in every message, and the node knows a repeated write by its id."""
    message_id = getattr(_last_request(state), "id", None)
    calls = _calls(state)
    return [c._replace(id=f"{c.id or ''}@{message_id}#{i}") for i, c in enumerate(calls)] if message_id else calls


def _refusals(state: Any) -> list[Answer]:
    """Answer every call if one could run a tool under another name, as redo_step and the node's own names do."""
    calls = _calls(state)
    barred = [call.tool for call in calls if call.tool == _REDO or not _MODELS_NAME.fullmatch(call.tool)]
    if not (barred and _bound().guarded):
        return []
    content = (
        f"No call of this message was run, since you have no tool named {barred[0]!r}. Use the names of your tools. "
        "To correct an earlier step, take it back with undo_step, and call its tool again."
    )
    return [Answer(call.id or "", ok=False, content=content) for call in calls]


def _messages(state: Any, answers: list[Answer]) -> dict[str, list[ToolMessage]]:
    messages = []
    for call, answer in zip(_calls(state), answers, strict=True):
        if answer.fatal:
            raise StepError(call.tool, answer.content, category=answer.category, answer=answer)
        # LangGraph hands out resume values by position, which shifts once earlier calls are answered from the journal.
        if not answer.ok and GraphInterrupt.__name__ in answer.content:
            why = "interrupt() cannot pause a tool's function: call it in a node before the tools"
            raise StepError(call.tool, why, category=answer.category, answer=answer)
        status = "success" if answer.ok else "error"
        messages.append(ToolMessage(answer.content, tool_call_id=call.id or "", name=call.tool, status=status))
    return {"messages": messages}


def _answer(state: Any) -> dict[str, list[ToolMessage]]:
    tx = _bound().tx
    _check_turn(tx, Turn, "Client.open for a graph that runs without await")
    return _messages(state, _refusals(state) or tx.answer_all(_named_for_good(state)))


async def _aanswer(state: Any) -> dict[str, list[ToolMessage]]:
    tx = _bound().tx
    _check_turn(tx, AsyncTurn, "AsyncClient.open for a graph that is awaited")
    return _messages(state, _refusals(state) or await tx.answer_all(_named_for_good(state)))


tool_node: RunnableLambda[Any, dict[str, list[ToolMessage]]] = RunnableLambda(_answer, _aanswer, name="tools")
"""Takes the place of LangGraph's ToolNode. It raises StepError if the transaction cannot go on."""
