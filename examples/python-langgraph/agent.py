"""A LangGraph agent whose tool calls run in a transaction."""

import sqlite3
import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import agenttx
import agenttx.langgraph

db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
db.executescript("""
    create table customers (id, name);
    create table orders (id integer primary key, customer_id, item);
    create table invoices (id integer primary key, customer_id, cents);
    insert into customers values ('cus_17', 'Ada');
""")


@agenttx.tool(undo=lambda order: db.execute("delete from orders where id = ?", [order["order_id"]]))
def create_order(customer_id: str, item: str) -> dict[str, Any]:
    """Order an item for a customer."""
    order = db.execute("insert into orders values (null, ?, ?)", [customer_id, item])
    return {"order_id": order.lastrowid, "customer_id": customer_id}


@agenttx.tool(undo=lambda invoice: db.execute("delete from invoices where id = ?", [invoice["invoice_id"]]))
def create_invoice(customer_id: str, cents: int) -> dict[str, Any]:
    """Bill a customer."""
    row = db.execute("select name from customers where id = ?", [customer_id]).fetchone()
    if row is None:
        raise LookupError(f"customer_id '{customer_id}' not found")
    invoice = db.execute("insert into invoices values (null, ?, ?)", [customer_id, cents])
    return {"invoice_id": invoice.lastrowid, "name": row[0]}


class ScriptedModel(GenericFakeChatModel):
    """Stands in for a real model, so that the example needs no key."""

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> "ScriptedModel":
        return self


def calls(id: str, name: str, **arguments: object) -> AIMessage:
    return AIMessage("", tool_calls=[{"id": id, "name": name, "args": arguments}])


corrected = {"customer_id": "cus_17", "item": "lamp"}
script = [
    calls("call_1", "create_order", customer_id="cus_71", item="lamp"),
    calls("call_2", "create_invoice", customer_id="cus_71", cents=4900),
    calls("call_3", "redo_step", step=1, tool="create_order", arguments=corrected, update_copies=True),
    AIMessage("I ordered a lamp for Ada, and billed her."),
]

model = ScriptedModel(messages=iter(script))


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.bind_tools(agenttx.langgraph.tools()).invoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node("model", think).add_node("tools", agenttx.langgraph.tool_node)
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile()

with agenttx.Client().open(f"order-{uuid.uuid4()}", [create_order, create_invoice]) as tx:
    run = agenttx.langgraph.invoke(tx, graph, {"messages": [HumanMessage("Order a lamp for customer 17.")]}, done=True)

for message in run.state["messages"]:
    if message.content:
        print(f"{message.type}: {message.content}")
print(
    "committed:", db.execute("select customer_id, item, cents from orders join invoices using (customer_id)").fetchall()
)
