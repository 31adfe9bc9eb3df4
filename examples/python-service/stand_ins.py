"""A model and a checkpointer that need no key and no database. Use real ones in their place."""

import hashlib
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

ORDER = {"order_id": "A-1042"}
SCRIPT: list[str | dict[str, dict[str, Any]]] = [
    {"find_order": ORDER, "return_policy": {}},
    "I am sorry. Shall I have the lamp fetched, and refund it?",
    {
        "book_pickup": ORDER,
        "refund": {**ORDER, "cents": 4900},
        "mail": {"text": "Your refund is on its way."},
        "shipping_label": {},
    },
    "The courier comes on Tuesday. A colleague will approve the refund.",
]


class ScriptedModel(BaseChatModel):
    """Says the next thing in the script, whichever process it is in."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        line = SCRIPT[sum(isinstance(message, AIMessage) for message in messages)]
        if isinstance(line, str):
            reply = AIMessage(line)
        else:
            reply = AIMessage("", tool_calls=[{"id": name, "name": name, "args": args} for name, args in line.items()])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class FileSaver(InMemorySaver):
    """Shares each thread through a file. It needs no lock, since one worker at a time has the transaction open."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, file = self._place(config)
        if file.exists():
            self.storage[thread], writes, blobs = pickle.loads(file.read_bytes())
            self.writes.update(writes)
            self.blobs.update(blobs)
        return super().get_tuple(config)

    def put(self, config: RunnableConfig, *rest: Any, **named: Any) -> RunnableConfig:
        saved = super().put(config, *rest, **named)
        self._save(config)
        return saved

    def put_writes(self, config: RunnableConfig, *rest: Any, **named: Any) -> None:
        super().put_writes(config, *rest, **named)
        self._save(config)

    def _save(self, config: RunnableConfig) -> None:
        thread, file = self._place(config)
        writes = {key: value for key, value in self.writes.items() if key[0] == thread}
        blobs = {key: value for key, value in self.blobs.items() if key[0] == thread}
        draft = file.with_suffix(".new")
        draft.write_bytes(pickle.dumps((self.storage[thread], writes, blobs)))
        draft.replace(file)  # A kill leaves the old file or the new one.

    def _place(self, config: RunnableConfig) -> tuple[str, Path]:
        thread = config["configurable"]["thread_id"]
        return thread, self._folder / f"thread-{hashlib.sha256(thread.encode()).hexdigest()}"
