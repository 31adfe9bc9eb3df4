"""Transactions and resumable sagas for AI agents' tool calls."""

from ._answer import Answer, ToolCall, ToolInfo
from ._async import AsyncClient, AsyncSaga, AsyncTransaction
from ._errors import (
    AgentTxError,
    NodeError,
    Refused,
    ResidueError,
    Retry,
    RolledBack,
    StepError,
    Suspended,
    UndeliveredError,
    Unknown,
)
from ._invoke import key, undo_key
from ._ref import ref
from ._session import Policy
from ._sync import Client, Saga, Transaction
from ._tool import Tool, tool

__all__ = [
    "AgentTxError",
    "Answer",
    "AsyncClient",
    "AsyncSaga",
    "AsyncTransaction",
    "Client",
    "NodeError",
    "Policy",
    "Refused",
    "ResidueError",
    "Retry",
    "RolledBack",
    "Saga",
    "StepError",
    "Suspended",
    "Tool",
    "ToolCall",
    "ToolInfo",
    "Transaction",
    "UndeliveredError",
    "Unknown",
    "key",
    "ref",
    "tool",
    "undo_key",
]
