"""What an exception is, for the node to judge. Libraries are known by their attributes, and none is imported."""

import errno
import json
import traceback
from collections.abc import Iterator, Mapping
from email.message import Message as Headers
from typing import Any

from ._json import Message, escaped

_MAX_ERRORS = 32
_MAX_TEXT = 2 << 10
_STATUS = ("status_code", "http_status", "status")
# Only attributes that never wait for the network.
_BODY = ("_content", "_body", "http_body", "body")


def facts_of(error: BaseException, arguments: str, outside: BaseException | None) -> Message:
    """Describe error and its causes. outside is what the function's caller was handling, and is cut off."""
    seen: set[int] = set()

    def describe(error: BaseException) -> Message | None:
        if id(error) in seen or len(seen) >= _MAX_ERRORS:
            return None
        seen.add(id(error))
        if error.__context__ is outside:
            error.__context__ = None
        facts = _read(error, arguments)
        facts["causes"] = list(filter(None, map(describe, _wrapped(error))))
        facts["earlier"] = describe(error.__context__) if error.__context__ else None
        return facts

    return describe(error) or {}


def _wrapped(error: BaseException) -> Iterator[BaseException]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    named = [error.__cause__, *members, *error.args, _get(error, "reason"), _get(error, "orig")]
    yield from (cause for cause in named if isinstance(cause, BaseException))
    # A library that catches an error and raises its own means it as the cause, also without "from".
    handled = error.__context__
    if handled and handled.__traceback__:
        catcher = handled.__traceback__.tb_frame.f_globals.get("__name__", "")
        if _package(catcher) == _package(type(error).__module__):
            yield handled


def _read(error: BaseException, arguments: str) -> Message:
    response = _get(error, "response")
    facts: Message = {
        "types": types_of(error),
        "message": _text(_call(error, "__str__")),
        "codes": _codes(error),
        "sqlstate": _text(_get(error, "sqlstate") or _get(error, "pgcode")),
        "httpStatus": status_of(error) or status_of(response) or status_of(_get(error, "resp")),
        "inArguments": isinstance(error, json.JSONDecodeError) and _has(json.loads(arguments), error.doc),
    }
    if isinstance(response, dict):  # boto
        metadata, said = _get(response, "ResponseMetadata"), _get(response, "Error")
        facts["httpStatus"] = _number(_get(metadata, "HTTPStatusCode"), 200, 599)
        facts["codes"].append(_text(_get(said, "Code")))
    if _get(error, "trailing_metadata"):  # gRPC
        facts["rpcCode"] = _number(next(iter(_get(_call(error, "code"), "value") or ()), 0), 1, 16)
    held = _held_answer(error)
    if facts["httpStatus"]:
        holders = [response, error, *([held] if status_of(held) == facts["httpStatus"] else [])]
        facts["body"] = next(filter(None, (_text(_get(one, name)) for one in holders for name in _BODY)), "")
        pause = _get(_get(response, "headers") or _get(error, "headers"), "Retry-After")
        facts["retryAfterSecs"] = int(pause) if isinstance(pause, str) and pause.isdecimal() and len(pause) < 9 else 0
    return facts | {"heldStatus": status_of(held)}


def _codes(error: BaseException) -> list[str]:
    if isinstance(error, OSError):
        return [errno.errorcode.get(_number(error.errno, 1, 1 << 16), "")]
    return [str(number) for number in error.args[:1] if type(number) is int]  # MySQL's drivers


def _held_answer(error: BaseException) -> object:
    """Find the latest answer to a write among the variables of the failing code."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for value in reversed(list(frame.f_locals.values())):
            if type(value).__name__.endswith("Response") and status_of(value):
                method = _get(value, "method") or _get(value, "_method") or _get(_get(value, "request"), "method")
                if method not in ("GET", "HEAD") or isinstance(error, json.JSONDecodeError) or status_of(value) >= 300:
                    return value
    return None


def _has(value: object, text: str) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value == text or any(_has(item, text) for item in items)


def types_of(value: object) -> list[str]:
    """Return the type of value and then its bases, each as package.Name."""
    return [f"{_package(kind.__module__)}.{kind.__name__}" for kind in type(value).__mro__[:-1]]


def status_of(holder: object) -> int:
    """Return the HTTP status of a response or an error, or 0."""
    return next(filter(None, (_number(_get(holder, name), 200, 599) for name in _STATUS)), 0)


def _number(value: object, least: int, most: int) -> int:
    return int(value) if isinstance(value, int) and least <= value <= most else 0


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value[:_MAX_TEXT].decode(errors="replace")
    return escaped(value[:_MAX_TEXT]) if isinstance(value, str) else ""


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _get(holder: Any, name: str) -> Any:
    try:
        found = getattr(holder, name, None)
        return holder.get(name) if found is None and isinstance(holder, Mapping | Headers) else found
    except Exception:  # A property may raise anything.
        return None


def _call(holder: object, name: str) -> Any:
    try:
        return getattr(holder, name)()
    except Exception:
        return None
