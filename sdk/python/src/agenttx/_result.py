"""A function's result: the JSON that is shown of it, and the copy that gives it back."""

import base64
import contextlib
import functools
import json
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pydantic
from pydantic_core import to_jsonable_python

from ._annotations import adapter
from ._exact import pack, unpack
from ._json import encode

_COPY = "agenttx.copy"
_UNREAD = object()

Shown = TypeVar("Shown", covariant=True)
Kept = TypeVar("Kept", covariant=True)


@dataclass(frozen=True)
class Result(Generic[Shown, Kept]):
    """Returned by a function whose undo needs more than a model should read."""

    shown: Shown
    """The step's result for the caller, a model, references and `agenttx inspect`."""
    for_undo: Kept
    """What the undo gets instead. No reply of the node has it."""


def to_show(result: object) -> object:
    return result.shown if isinstance(result, Result) else result


def exact_copy(value: object) -> str:
    """Return a JSON object that reads as value."""
    return _wrap(json.dumps(pack(value)))


def _wrap(exact: str) -> str:
    return json.dumps({_COPY: base64.b64encode(exact.encode()).decode()})


def shown(value: object) -> str:
    """Return value as the JSON that a model sees. Secrets are masked in it, and excluded fields left out."""
    try:
        return encode(value)
    except ValueError:
        plain = adapter(Any).dump_python(value, by_alias=True, warnings=False)
        return encode(to_jsonable_python(plain, bytes_mode="base64", fallback=_public))


def _public(value: object) -> object:
    if isinstance(value, pydantic.SecretStr | pydantic.SecretBytes | pydantic.Secret):
        return str(value)
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    if not names and not hasattr(value, "__dict__"):
        raise TypeError(f"a {type(value).__qualname__} has no JSON")
    return {name: getattr(value, name) for name in names if not name.startswith("_") and hasattr(value, name)}


def has_copy(text: str) -> bool:
    """Report whether a stored result has a copy, and so has what is shown under "value"."""
    return text.startswith(f'{{"{_COPY}"')


class Results:
    """Stores and reads the results of one function."""

    def __init__(self, annotation: Callable[[], Any], *, converts: bool) -> None:
        self._annotation, self._converts = annotation, converts

    @functools.cached_property
    def _adapter(self) -> "pydantic.TypeAdapter[Any] | None":
        annotation = self._annotation()
        if (typing.get_origin(annotation) or annotation) is Result:
            annotation = next(iter(typing.get_args(annotation)), Any)
        with contextlib.suppress(Exception):  # The copy does without a type that pydantic cannot read.
            return None if annotation is Any else adapter(annotation)
        return None

    def read(self, text: str) -> Any:
        """Return the value of a stored result."""
        if has_copy(text):
            return unpack(json.loads(base64.b64decode(json.loads(text)[_COPY])))
        return self._adapter.validate_json(text) if self._adapter else json.loads(text)

    def copy(self, value: object, text: str, *, must_fit: bool = False) -> str:
        """Return a JSON object that reads as value, or nothing if text does. Raise an error if neither can.

        With must_fit, a value that cannot be converted gets no copy, so that reading it says why.
        """
        back = _UNREAD
        with contextlib.suppress(Exception):  # An annotation may be wrong, and a validator may raise anything.
            back = _UNREAD if has_copy(text) else self.read(text)
        if self._converts and self._adapter:
            try:
                value = self._adapter.validate_python(value)
            except ValueError:
                if back is not _UNREAD or must_fit:
                    return ""
        try:
            exact = json.dumps(pack(value))
        except Exception:
            # A library's kind of dict may hold its client too. A plain one is still equal to it.
            if back == value:
                return ""
            raise
        with contextlib.suppress(Exception):
            if back is not _UNREAD and json.dumps(pack(back)) == exact:
                return ""
        return _wrap(exact)
