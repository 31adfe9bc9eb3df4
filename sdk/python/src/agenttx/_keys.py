"""The idempotency keys of the call that is running."""

import contextlib
import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from ._errors import AgentTxError


class Keys(NamedTuple):
    do: str
    undo: str


_current: ContextVar[Keys | None] = ContextVar("agenttx_keys", default=None)


def key() -> str:
    """Return the running call's idempotency key. It is the same for every try and for the undo, also after a crash."""
    return _keys().do


def undo_key() -> str:
    """Like key(), for a request that the undo itself sends."""
    return _keys().undo


def _keys() -> Keys:
    if keys := _current.get():
        return keys
    raise AgentTxError("there is a key only within a do or an undo: in a test, use agenttx.testing.key()")


def made_up(key: str | None = None) -> Keys:
    """Return keys for a call that no transaction runs."""
    key = key or str(uuid.uuid4())
    return Keys(key, f"{key}:undo")


@contextlib.contextmanager
def using(keys: Keys) -> Iterator[None]:
    token = _current.set(keys)
    try:
        yield
    finally:
        _current.reset(token)


def call_with_keys(function: Callable[[], object]) -> object:
    """Call a function outside a transaction. It gets keys of its own, unless some are set."""
    keys = _current.get() or made_up()
    with using(keys):
        result = function()
    return _await_with(keys, result) if inspect.iscoroutine(result) else result


async def _await_with(keys: Keys, result: Awaitable[object]) -> object:
    with using(keys):
        return await result
