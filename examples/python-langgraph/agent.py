"""A LangGraph agent whose tool calls run in a transaction."""

import sqlite3
from typing import Any

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import agenttx

db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
db.executescript("""
    create table customers (id, name);
    create table orders (id integer primary key, customer_id, item);
    insert into customers values ('cus_17', 'Ada');
""")


@agenttx.tool(undo=lambda order: db.execute("delete from orders where id = ?", [order["order_id"]]))
def create_order(customer_id: str, item: str) -> dict[str, Any]:
    """Order an item for a customer."""
    order = db.execute("insert into orders values (null, ?, ?)", [customer_id, item])
    return {"order_id": order.lastrowid, "customer_id": customer_id}


@agenttx.tool(read_only=True)
def get_customer(customer_id: str) -> dict[str, str]:
    """Look up a customer."""
    row = db.execute("select name from customers where id = ?", [customer_id]).fetchone()
    if row is None:
        raise LookupError(f"customer_id '{customer_id}' not found")
    return {"name": row[0]}


def calls(id: str, tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"id": id, "name": tool, "args": arguments}])


# A real model is told about the tools with
# bind_tools([{"name": t.name, "description": t.description, "parameters": t.schema} for t in tx.tools()]).
script = [
    calls("call_1", "create_order", customer_id="cus_71", item="lamp"),
    calls("call_2", "get_customer", customer_id="cus_71"),
    calls("call_3", "create_order", customer_id="cus_17", item="lamp"),
    calls("call_4", "get_customer", customer_id="cus_17"),
    AIMessage("I ordered a lamp for Ada."),
]
model = GenericFakeChatModel(messages=iter(script))

with agenttx.Client().transaction(tools=[create_order, get_customer]) as tx:

    def think(state: MessagesState) -> MessagesState:
        return {"messages": [model.invoke(state["messages"])]}

    def act(state: MessagesState) -> MessagesState:
        """Take the place of LangGraph's ToolNode."""
        request = state["messages"][-1]
        assert isinstance(request, AIMessage)
        answers = tx.answer_all((call["id"] or "", call["name"], call["args"]) for call in request.tool_calls)
        return {
            "messages": [
                ToolMessage(a.content, tool_call_id=a.id, status="success" if a.ok else "error") for a in answers
            ]
        }

    graph = StateGraph(MessagesState).add_node("model", think).add_node("tools", act)
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    task: MessagesState = {"messages": [HumanMessage("Order a lamp for customer 17.")]}
    for message in graph.compile().invoke(task)["messages"]:
        if message.content:
            print(f"{message.type}: {message.content}")

print("committed:", db.execute("select customer_id, item from orders").fetchall())
