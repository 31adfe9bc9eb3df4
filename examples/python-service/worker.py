"""A worker of a shop's support agent. Any number of them can run, and any can take a conversation's next turn."""

import asyncio
import socket
from typing import Any

from aiohttp import web
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from shop import FOLDER, TOOLS
from stand_ins import FileSaver, ScriptedModel

import agenttx
import agenttx.langgraph


class State(MessagesState):
    approved: bool


async def think(state: State) -> dict[str, Any]:
    return {"messages": [await model.bind_tools(agenttx.langgraph.tools()).ainvoke(state["messages"])]}


def approve(state: State) -> dict[str, Any]:
    if any(isinstance(m, ToolMessage) and m.name == "refund" and m.status == "success" for m in state["messages"]):
        return {"approved": interrupt("Approve the refund?")}
    return {}


model, client = ScriptedModel(), agenttx.AsyncClient()
builder = StateGraph(State).add_node("model", think).add_node("tools", agenttx.langgraph.tool_node).add_node(approve)
builder.add_conditional_edges("model", tools_condition, {"tools": "tools", "__end__": "approve"})
graph = builder.add_edge(START, "model").add_edge("tools", "model").compile(FileSaver(FOLDER))


async def take_turn(request: web.Request) -> web.Response:
    """The body is {"say": text}, {"approve": true or false}, or {} to go on with a turn that was cut short."""
    id, body = request.match_info["id"], await request.json()
    config: RunnableConfig = {"configurable": {"thread_id": id}}
    input: object = None
    if "say" in body:
        input = {"messages": [HumanMessage(body["say"])]}
    elif "approve" in body:
        input = Command(resume=body["approve"] is True)
    try:
        async with client.open(id, TOOLS, agent="support", metadata={"goal": "Settle a complaint"}) as tx:
            run = await agenttx.langgraph.ainvoke(tx, graph, input, config, done=lambda state: state.get("approved"))
            if run.state.get("approved") is False:
                await tx.rollback("the refund was not approved")
                return web.Response(text="Declined, and undone.")
    except agenttx.BusyError:
        return web.Response(status=409, text="Another worker is answering.")
    except agenttx.EndedError:
        return web.Response(status=410, text="This conversation has ended.")
    except agenttx.UndeliveredError:
        return web.Response(status=202, text="Settled. The refund or the mail will leave later.")
    if run.committed:
        return web.Response(text="Settled.")
    return web.Response(text=" ".join([run.state["messages"][-1].text, *(f"[{i.value}]" for i in run.interrupts)]))


async def main() -> None:
    app = web.Application()
    app.router.add_post("/conversations/{id}", take_turn)
    runner, listener = web.AppRunner(app), socket.create_server(("127.0.0.1", 0))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await client.serve(TOOLS, "support")  # For the undos and refunds that fall due between turns.


if __name__ == "__main__":
    asyncio.run(main())
