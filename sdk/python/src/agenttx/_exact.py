"""Python values as JSON that gives them back, with their classes.

Unlike pickle, reading it imports nothing and calls no function that the data names.
"""

import collections
import datetime
import decimal
import enum
import pathlib
import sys
import types
import weakref
import zoneinfo
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pydantic_core

_packed: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()


class _Kind(NamedTuple):
    """How to take the content out of a built-in type or a subclass, and how to make one from it."""

    content: Callable[[Any], object]
    make: Callable[[Any, Any], object]


def _frozen(base: Any, content: Callable[[Any], object]) -> _Kind:
    return _Kind(content, base.__new__)


def _filled(base: Any, content: Callable[[Any], object]) -> _Kind:
    def make(cls: type, items: object) -> object:
        value = base.__new__(cls)
        base.__init__(value, items)
        return value

    return _Kind(content, make)


def _fields(base: Any, *names: str) -> _Kind:
    return _Kind(
        lambda value: {name: getattr(value, name) for name in names}, lambda cls, fields: base.__new__(cls, **fields)
    )


_DAY, _CLOCK = ("year", "month", "day"), ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_BY_TEXT = _Kind(str, lambda cls, text: cls(text))
_KINDS: dict[type, _Kind] = {
    enum.Enum: _Kind(lambda member: member.value, lambda cls, value: cls(value)),
    str: _frozen(str, str.__str__),
    int: _frozen(int, int.__int__),
    float: _frozen(float, float.__float__),
    complex: _frozen(complex, complex.__repr__),
    decimal.Decimal: _frozen(decimal.Decimal, decimal.Decimal.__str__),
    bytes: _Kind(bytes.hex, lambda cls, digits: bytes.__new__(cls, bytes.fromhex(digits))),
    bytearray: _filled(bytearray, bytes),
    tuple: _frozen(tuple, list),
    frozenset: _frozen(frozenset, list),
    set: _filled(set, list),
    list: _filled(list, list),
    collections.deque: _filled(collections.deque, list),
    collections.OrderedDict: _filled(collections.OrderedDict, lambda value: dict(value.items())),
    dict: _filled(dict, lambda value: dict(dict.items(value))),
    datetime.datetime: _fields(datetime.datetime, *_DAY, *_CLOCK),
    datetime.date: _fields(datetime.date, *_DAY),
    datetime.time: _fields(datetime.time, *_CLOCK),
    datetime.timedelta: _fields(datetime.timedelta, "days", "seconds", "microseconds"),
    zoneinfo.ZoneInfo: _Kind(lambda zone: zone.key, lambda cls, key: cls(key)),
    # Any other zone is kept as the offset that it stands for, if it has only one.
    datetime.tzinfo: _Kind(lambda zone: zone.utcoffset(None), lambda _, offset: datetime.timezone(offset)),
    pathlib.PurePath: _BY_TEXT,
    pydantic_core.Url: _BY_TEXT,
    pydantic_core.MultiHostUrl: _BY_TEXT,
    types.SimpleNamespace: _Kind(lambda _: None, lambda cls, _: types.SimpleNamespace.__new__(cls)),
    # Python refuses this for an object that keeps its state in C, such as a socket or a lock.
    object: _Kind(lambda _: None, lambda cls, _: object.__new__(cls)),
}
_WITHOUT_ATTRIBUTES = (enum.Enum, datetime.tzinfo, pathlib.PurePath)


def pack(value: Any) -> Any:
    """Return value as JSON values. Raise an error for one that cannot be made again."""
    cls = type(value)
    if value is None or cls in (bool, int, float, str):
        return value
    if cls is list:
        return [pack(item) for item in value]
    if cls is dict:
        return {"items": [[pack(key), pack(item)] for key, item in value.items()]}
    if isinstance(value, datetime.tzinfo) and not isinstance(value, zoneinfo.ZoneInfo):
        cls = datetime.timezone
    _packed[name := _name(cls)] = cls
    kind = _kind(cls)
    content = kind.content(value)
    try:
        kind.make(cls, content)
    except TypeError:
        raise TypeError(f"a {type(value).__qualname__} cannot be stored") from None
    return {"class": name, "content": pack(content), "attributes": pack(_attributes(value))}


def unpack(packed: Any) -> Any:
    """Return the value that pack was given."""
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if "items" in packed:
        return {unpack(key): unpack(item) for key, item in packed["items"]}
    cls = _find(packed["class"])
    value = _kind(cls).make(cls, unpack(packed["content"]))
    own, slots = unpack(packed["attributes"])
    if own:
        vars(value).update(own)
    for name, item in slots.items():
        object.__setattr__(value, name, item)
    return value


def _kind(cls: type) -> _Kind:
    if hasattr(cls, "__del__"):  # It owns something that a copy would release.
        raise TypeError(f"a {cls.__qualname__} cannot be stored")
    return next(kind for base, kind in _KINDS.items() if issubclass(cls, base))


def _attributes(value: object) -> list[dict[str, Any]]:
    """Return what is in an object's __dict__, and what is in its slots."""
    if isinstance(value, _WITHOUT_ATTRIBUTES):
        return [{}, {}]
    slots = {
        name: getattr(value, name)
        for cls in type(value).__mro__
        if "__slots__" in vars(cls)
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType) and hasattr(value, name)
    }
    # A generic's instance notes its type arguments, which are no part of its value.
    return [{name: item for name, item in getattr(value, "__dict__", {}).items() if name != "__orig_class__"}, slots]


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _find(name: str) -> type:
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    # A class that was made within a function is in no module. The newest of its name is the one in use.
    found = _packed.get(name) or found or next((cls for cls in _classes(object) if _name(cls) == name), None)
    if not isinstance(found, type):
        raise ValueError(f"this process has no class {name}: import or define it before the transaction is resumed")
    return found


def _classes(base: type) -> Iterator[type]:
    for cls in reversed(type.__subclasses__(base)):
        yield cls
        yield from _classes(cls)
