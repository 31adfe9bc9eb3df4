"""Transactions and resumable sagas for AI agents' tool calls."""

from . import testing
from ._answer import Answer, ToolCall, ToolInfo
from ._async import AsyncClient, AsyncSaga, AsyncTransaction, AsyncTurn
from ._decision import Decision
from ._errors import (
    AgentTxError,
    AwaitingApproval,
    BusyError,
    ConflictError,
    EndedError,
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
from ._held import Held
from ._keys import key, undo_key
from ._ref import ref
from ._result import Result
from ._session import Policy
from ._sync import Client, Saga, Transaction, Turn
from ._tool import Tool, tool

__all__ = [
    "AgentTxError",
    "Answer",
    "AsyncClient",
    "AsyncSaga",
    "AsyncTransaction",
    "AsyncTurn",
    "AwaitingApproval",
    "BusyError",
    "Client",
    "ConflictError",
    "Decision",
    "EndedError",
    "Held",
    "NodeError",
    "Policy",
    "Refused",
    "ResidueError",
    "Result",
    "Retry",
    "RolledBack",
    "Saga",
    "StepError",
    "Suspended",
    "Tool",
    "ToolCall",
    "ToolInfo",
    "Transaction",
    "Turn",
    "UndeliveredError",
    "Unknown",
    "key",
    "ref",
    "testing",
    "tool",
    "undo_key",
]
