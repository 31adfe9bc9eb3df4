"""The calls that wait in this process, so that their order does not depend on the network."""

import asyncio
import contextlib
import itertools
import uuid
from collections.abc import AsyncIterator, Sequence

from ._json import Message

_MAX_UPCOMING = 15
_MAX_UPCOMING_BYTES = 256 << 10
_ANNOUNCED = ("callId", "toolName", "argumentsJson", "literal", "modelCallId")


class CallQueue:
    """Gives turns in order of arrival, and knows which calls come next."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting: dict[str, Message | None] = {}  # By the call's id. None is work other than a call.

    @contextlib.asynccontextmanager
    async def turn(self, requests: Sequence[Message] = ()) -> AsyncIterator[None]:
        """Wait for the turn to send these calls or, with none, for other work."""
        entries: dict[str, Message | None] = {r["callId"]: r for r in requests} or {str(uuid.uuid4()): None}
        self._waiting |= entries
        try:
            async with self._lock:
                yield
        finally:
            for id in entries:
                self._waiting.pop(id, None)

    def take(self, request: Message) -> list[Message]:
        """Take out the call whose turn it is, and return those that follow, for the node to run look-ups ahead."""
        del self._waiting[request["callId"]]
        upcoming: list[Message] = []
        size = 0
        for call in itertools.islice(self._waiting.values(), _MAX_UPCOMING):
            # The node is told too little of these to see that they move the transaction.
            if call is None or call["replaces"] or call["replay"]:
                break
            size += len(call["argumentsJson"].encode())
            if size > _MAX_UPCOMING_BYTES:
                break
            upcoming.append({field: call[field] for field in _ANNOUNCED if field in call})
        return upcoming
