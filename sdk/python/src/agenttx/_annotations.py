"""A function's annotations, read one by one so that one that cannot be read spoils no other."""

import contextlib
import functools
import inspect
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import pydantic


def unwrap(function: Callable[..., object]) -> tuple[Callable[..., object], set[str]]:
    """Return the function under any partials, and the keywords that they give it."""
    fixed: set[str] = set()
    while isinstance(function, functools.partial):
        fixed |= function.keywords.keys()
        function = function.func
    return function, fixed


class Annotations:
    """Make it where the function is declared, since its annotations may name local variables."""

    def __init__(self, function: Callable[..., object]) -> None:
        function = inspect.unwrap(unwrap(function)[0])
        if not inspect.isroutine(function):
            function = function.__init__ if isinstance(function, type) else inspect.unwrap(function.__call__)  # type: ignore[misc,operator]
        self._function = function
        self._globals = getattr(function, "__globals__", {})
        self.names: dict[str, Any] = {}
        """What is in scope besides the module's names."""
        if getattr(function, "__annotations__", None):
            self.names = _local_names(function)

    def of(self, name: str) -> Any:
        """Return the type of a parameter, or of "return". A name that exists only for type checkers is Any."""
        written = getattr(self._function, "__annotations__", {}).get(name, Any)
        return _resolve(written, self._globals, self.names)


def adapter(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    """Return pydantic's reader for a type, or raise an error if it has none."""
    try:
        hash(annotation)
    except TypeError:
        return _adapter.__wrapped__(annotation)
    return _adapter(annotation)


@functools.lru_cache(maxsize=256)
def _adapter(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    found: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
    found.rebuild()  # It raises for a type that names one that is not defined.
    return found


def _local_names(function: Any) -> dict[str, Any]:
    names: dict[str, Any] = {}
    scopes = getattr(function, "__qualname__", "").split(".<locals>.")[:-1]
    frame = inspect.currentframe() if scopes else None
    while frame:
        if frame.f_code.co_name in (scope.rpartition(".")[2] for scope in scopes):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    if scopes and inspect.isfunction(function):
        with contextlib.suppress(ValueError):  # A variable that is not set yet.
            names = dict(inspect.getclosurevars(function).nonlocals) | names
    generics = getattr(function, "__type_params__", ())
    if inspect.ismethod(function):
        owner = function.__self__ if isinstance(function.__self__, type) else type(function.__self__)
        for cls in reversed(owner.__mro__):
            names |= {name: inner for name, inner in vars(cls).items() if isinstance(inner, type)}
            names[cls.__name__] = cls
            generics += getattr(cls, "__type_params__", ())
        names["Self"] = owner
    return names | {generic.__name__: generic for generic in generics}


def _resolve(written: Any, module: dict[str, Any], names: dict[str, Any], within: tuple[type, ...] = ()) -> Any:
    holder = types.SimpleNamespace(__annotations__={"it": written})
    while True:
        try:
            return _portable(typing.get_type_hints(holder, module, names, include_extras=True)["it"], names, within)
        except NameError as missing:
            if not missing.name or missing.name in names:
                return Any
            names = names | {missing.name: Any}
        except (AttributeError, SyntaxError, TypeError):  # Such as a part of a missing name, or prose.
            return Any


def _portable(annotation: Any, names: dict[str, Any], within: tuple[type, ...]) -> Any:
    """Replace what pydantic cannot read: Self, and a TypedDict from typing or with names that only we can find."""
    if annotation is typing.Self:
        return names.get("Self", Any)
    if typing.is_typeddict(annotation):
        return dict[str, Any] if annotation in within else _typed_dict(annotation, names, (*within, annotation))
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    new = tuple(_portable(part, names, within) for part in parts)
    if typing.is_typeddict(origin):
        return _portable(origin, names, within) if sys.version_info < (3, 12) else annotation
    if all(map(operator.is_, new, parts)):
        return annotation
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, new)
    return origin[new if len(new) > 1 else new[0]]


def _typed_dict(original: Any, names: dict[str, Any], within: tuple[type, ...]) -> Any:
    import typing_extensions  # pydantic depends on it, and takes no other TypedDict before Python 3.12.

    module = getattr(sys.modules.get(original.__module__), "__dict__", {})
    fields = {}
    for name, written in original.__annotations__.items():
        field = _resolve(getattr(written, "__forward_arg__", written), module, names, within)
        if typing.get_origin(field) not in (typing.Required, typing.NotRequired) and name in original.__optional_keys__:
            field = typing.NotRequired[field]
        fields[name] = field
    made = typing.cast(Any, typing_extensions).TypedDict(original.__name__, fields)
    made.__doc__ = original.__doc__
    if config := getattr(original, "__pydantic_config__", None):
        made.__pydantic_config__ = config
    return made
