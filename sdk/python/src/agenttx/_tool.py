"""Functions as tools: what the node is told about them, and how JSON reaches them."""

import functools
import inspect
import json
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

import pydantic  # Its names are loaded at their first use, which a program without tools never comes to.

from ._errors import Refused
from ._json import Message, encode

P = ParamSpec("P")
R = TypeVar("R")

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class StepOptions(TypedDict, total=False):
    """How a function is run. It needs exactly one of an undo, read_only and irreversible."""

    read_only: bool
    """It changes nothing."""
    irreversible: bool
    """It cannot be taken back."""
    idempotent: bool
    """Calls with the same key() act once."""
    undo_by_key: bool
    """The undo finds the effect by key(). It is then also run, with None for a result, when the outcome is unknown."""
    timeout: float
    """Seconds for one try. By default the node's setting."""
    tries: int
    """By default 3."""
    returns: Any
    """The type that a stored result is read as. By default the function's return annotation, or plain JSON."""


class ToolOptions(StepOptions, total=False):
    """As for a step, and what a model needs to know."""

    name: str
    """By default the function's."""
    description: str
    """By default the function's docstring."""
    schema: dict[str, Any]
    """A JSON Schema for the arguments. By default it is taken from the parameters' types."""
    deferred: bool
    """Instead of an undo: it runs only after the commit."""


class Function:
    """A do without arguments and its undo, as a saga's step has them."""

    _options: type = StepOptions

    def __init__(
        self, name: str, do: Callable[..., object], undo: Callable[..., object] | None, options: StepOptions
    ) -> None:
        self.name, self._do, self._undo = name, do, undo
        check_options(options, self._options)
        self.declaration = _declare(name, undo is not None, options)
        returns = options["returns"] if "returns" in options else _hints(do).get("return", Any)
        self._read: Callable[[str], Any] = json.loads if returns is Any else _adapter(returns).validate_json
        self._check_calls()

    def _check_calls(self) -> None:
        _check_call(self._do, f"the do of {self.name!r} must take no argument")
        if self._undo:
            _check_call(self._undo, f"the undo of {self.name!r} must take the step's result", None)

    def result(self, text: str) -> Any:
        """Read a stored result."""
        return self._read(text or "null")

    def start(self, call: Message) -> object:
        """Call the do or the undo, as the node asks. The result may be awaitable."""
        arguments = self._arguments(call.get("argumentsJson", "{}"))
        if not call.get("undo"):
            return self._do(**arguments)
        if self._undo is None:
            raise Refused(f"the code has changed: {self.name!r} no longer has an undo")
        result = self.result(call["resultJson"]) if "resultJson" in call else None
        return self._undo(result, **self._undo_arguments(arguments))

    def _arguments(self, text: str) -> dict[str, Any]:
        return {}

    def _undo_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {}


class Tool(Function, Generic[P, R]):
    """A function that a transaction can call, made by @tool. Calling it directly runs it outside any transaction."""

    _options = ToolOptions

    def __init__(self, do: Callable[P, R], undo: Callable[..., object] | None, options: ToolOptions) -> None:
        # What a partial has fixed, such as the user's id, is not the model's to choose.
        plain, self._fixed = _unwrap(do)
        name = options.get("name") or plain.__name__
        parameters, hints = inspect.signature(do).parameters.values(), _hints(do)
        if any(p.kind is p.POSITIONAL_ONLY for p in parameters):
            raise TypeError(f"{name!r} has a positional-only parameter, and a tool's arguments come by name")
        # Aliases keep parameters such as json, schema or _id apart from pydantic's own names.
        fields: dict[str, Any] = {
            f"argument_{p.name}": (typing.Annotated[hints.get(p.name, Any), pydantic.Field(alias=p.name)], _default(p))
            for p in parameters
            if p.kind in _BY_NAME and p.name not in self._fixed
        }
        config = pydantic.ConfigDict(extra="allow" if any(p.kind is p.VAR_KEYWORD for p in parameters) else "forbid")
        self._model = pydantic.create_model(name, __config__=config, **fields)
        self._names = [field.removeprefix("argument_") for field in fields]
        self._function = do
        super().__init__(name, do, undo, options)
        self.description = options.get("description", inspect.getdoc(plain) or "")
        self.schema = options.get("schema") or self._model.model_json_schema()
        self.declaration |= {"description": self.description, "inputSchemaJson": encode(self.schema)}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def _check_calls(self) -> None:
        if self._undo:
            problem = f"the undo of {self.name!r} must take the result, and then any of the tool's arguments"
            _check_call(self._undo, problem, None, **self._undo_arguments(dict.fromkeys(self._names)))

    def _arguments(self, text: str) -> dict[str, Any]:
        try:
            model = self._model.model_validate_json(text)
        except pydantic.ValidationError as invalid:
            raise Refused(f"invalid arguments: {invalid}") from None
        extra = model.model_extra or {}
        if fixed := self._fixed & extra.keys():
            raise Refused(f"invalid arguments: unexpected argument {min(fixed)!r}")
        return {name: getattr(model, f"argument_{name}") for name in self._names} | extra

    def _undo_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        signature = _signature(self._undo) if self._undo else None
        after_result = list(signature.parameters.values())[1:] if signature else []
        return {p.name: arguments[p.name] for p in after_result if p.kind in _BY_NAME and p.name in arguments}


def tool(
    *, undo: Callable[..., object] | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a function a tool. It needs exactly one of undo, read_only, deferred and irreversible.

    The undo is given the function's stored result, and then those of its arguments that it names.
    It may run more than once, and in a later process.
    """
    return lambda do: Tool(do, undo, options)


def check_options(options: Mapping[str, object], known: type) -> None:
    """Refuse a misspelt keyword, as Python does for named parameters."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {', '.join(known.__annotations__)}")


def _declare(name: str, has_undo: bool, options: StepOptions) -> Message:
    kinds = ["REVERSIBLE"] * has_undo + [k.upper() for k in ("read_only", "deferred", "irreversible") if options.get(k)]
    if len(kinds) != 1:
        raise TypeError(f"{name!r} must say how it is taken back, by exactly one of undo, read_only and irreversible")
    if options.get("undo_by_key") and not has_undo:
        raise TypeError(f"{name!r} has undo_by_key and no undo")
    if "timeout" in options and not options["timeout"] > 0:
        raise ValueError(f"the timeout of {name!r} must be above 0")
    return {
        "name": name,
        "kind": f"TOOL_KIND_{kinds[0]}",
        "idempotent": options.get("idempotent", False),
        "undoByKey": options.get("undo_by_key", False),
        "timeoutMs": math.ceil(min(options.get("timeout", 0) * 1000, 2**32 - 1)),
        "tries": options.get("tries", 0),
    }


def _default(parameter: inspect.Parameter) -> object:
    return ... if parameter.default is parameter.empty else parameter.default


def _unwrap(function: Callable[..., object]) -> tuple[Callable[..., object], set[str]]:
    """Return the function under any partials, and the keywords that they give it."""
    fixed: set[str] = set()
    while isinstance(function, functools.partial):
        fixed |= function.keywords.keys()
        function = function.func
    return function, fixed


def _hints(function: Callable[..., object]) -> dict[str, Any]:
    function = inspect.unwrap(_unwrap(function)[0])
    return typing.get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}


@functools.lru_cache(maxsize=256)
def _adapter(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    return pydantic.TypeAdapter(annotation)


def _signature(function: Callable[..., object]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-ins have none.
        return None


def _check_call(function: Callable[..., object], problem: str, /, *args: object, **kwargs: object) -> None:
    """Refuse a function that cannot take these arguments now, and not when an undo is needed."""
    try:
        if signature := _signature(function):
            signature.bind(*args, **kwargs)
    except TypeError as mismatch:
        raise TypeError(f"{problem}: {mismatch}") from None
