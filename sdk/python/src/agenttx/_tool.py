"""Functions as tools: what the node is told about them, and how JSON reaches them."""

import inspect
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, cast

from ._annotations import Annotations, unwrap
from ._errors import Refused
from ._json import Message, encode
from ._keys import call_with_keys
from ._parameters import BY_NAME, Parameters
from ._result import Result, Results, exact_copy, to_show

P = ParamSpec("P")
R = TypeVar("R")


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
    """A type to convert the result to. By default it comes back as it was returned."""
    locks: str | Sequence[str]
    """Locks that a call takes first and its transaction keeps, such as "order:${args.order_id}"."""
    approval: bool | Mapping[str, object] | Callable[..., bool | Awaitable[bool]]
    """Which calls are held for a person: all or, of a tool, those whose arguments fit a JSON Schema or a predicate.

    A predicate is given those of the arguments that it names.
    """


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
    concurrent: bool
    """With False, an async read-only function never runs beside others, as when they share a connection."""


class Function:
    """A do without arguments and its undo, as a saga's step has them."""

    _options: type = StepOptions

    def __init__(
        self, name: str, do: Callable[..., object], undo: Callable[..., object] | None, options: StepOptions
    ) -> None:
        self.name, self._do, self._undo = name, do, undo
        check_options(options, self._options)
        approval = options.get("approval", False)
        self._predicate = approval if callable(approval) else None
        self.declaration = _declare(name, undo is not None, options) | _declare_approval(name, approval)
        self.always_copies = False
        """References were made before there was a result, and look for it under "value"."""
        annotations = Annotations(do)
        self._results = Results(
            lambda: options["returns"] if "returns" in options else annotations.of("return"),
            converts="returns" in options,
        )
        self._check_calls()

    def _check_calls(self) -> None:
        _check_call(self._do, f"the do of {self.name!r} must take no argument")
        if "approval" not in self.declaration:
            raise TypeError(f"the approval of step {self.name!r} must be True or False, as a step has no arguments")
        if self._undo:
            _check_call(self._undo, f"the undo of {self.name!r} must take the step's result", None)

    def result(self, text: str) -> Any:
        """Read a stored result."""
        return self._results.read(text or "null")

    def stored(self, result: object, output: str) -> Message:
        """Return the part of a report that keeps a result, where output is the JSON of what is shown."""
        for_undo = exact_copy(result.for_undo) if isinstance(result, Result) and self._undo else ""
        return self._stored(to_show(result), output, for_undo)

    def _stored(self, result: object, output: str, for_undo: str) -> Message:
        # A resumed saga has only the output, so that has to hold the copy.
        copy = self._results.copy(result, output, must_fit=True)
        if self.always_copies and not copy:
            copy = exact_copy(self.result(output))
        if copy:
            output = f'{copy.removesuffix("}")}, "value": {output}}}'
        return {"outputJson": output, "undoJson": for_undo}

    def start(self, call: Message) -> object:
        """Call the do, the undo or the predicate, as the node asks. The result may be awaitable."""
        arguments = self._arguments(call.get("argumentsJson", "{}"))
        if call.get("askApproval"):
            if self._predicate is None:
                raise Refused(f"the code has changed: the approval of {self.name!r} is no longer a predicate")
            return self._predicate(**_named_by(self._predicate, arguments))
        if not call.get("undo"):
            return self._do(**arguments)
        if self._undo is None:
            raise Refused(f"the code has changed: {self.name!r} no longer has an undo")
        try:
            result = self.result(call["resultJson"]) if "resultJson" in call else None
        except ValueError as unfit:  # The undo has not run, so this leaves no doubt.
            raise Refused(f"the stored result does not fit the undo: {unfit}") from None
        return self._undo(result, **self._undo_arguments(arguments))

    def _arguments(self, text: str) -> dict[str, Any]:
        return {}

    def _undo_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {}


class Tool(Function, Generic[P, R]):
    """A function that a transaction can call, made by @tool. Calling it directly runs it outside any transaction."""

    _options = ToolOptions

    def __init__(self, do: Callable[P, R], undo: Callable[..., object] | None, options: ToolOptions) -> None:
        plain = unwrap(do)[0]
        name = options.get("name") or str(getattr(plain, "__name__", type(plain).__name__))
        self._parameters = Parameters(name, do, needs_schema=not options.get("schema"))
        self._function = do
        super().__init__(name, do, undo, options)
        self.description = options.get("description", inspect.getdoc(plain) or "")
        self.schema = options.get("schema") or self._parameters.schema()
        self.declaration |= {"description": self.description, "inputSchemaJson": encode(self.schema)}
        can_overlap = options.get("read_only", False) and _is_async(plain)
        if options.get("concurrent") and not can_overlap:
            raise TypeError(f"{name!r} cannot be concurrent: only an async read-only function can")
        self.declaration["concurrent"] = options.get("concurrent", can_overlap)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, call_with_keys(lambda: self._function(*args, **kwargs)))

    def _check_calls(self) -> None:
        if self._undo:
            problem = f"the undo of {self.name!r} must take the result, and then any of the tool's arguments"
            _check_call(self._undo, problem, None, **self._undo_arguments(dict.fromkeys(self._parameters.names)))
        if self._predicate:
            problem = f"the approval of {self.name!r} can take only the tool's arguments, by their names"
            _check_call(self._predicate, problem, **_named_by(self._predicate, dict.fromkeys(self._parameters.names)))

    def _arguments(self, text: str) -> dict[str, Any]:
        return self._parameters.read(text)

    def _stored(self, result: object, output: str, for_undo: str) -> Message:
        # A model reads the output, so the copy goes where only the undo gets it.
        if self._undo and not for_undo:
            for_undo = self._results.copy(result, output)
        return {"outputJson": output, "undoJson": for_undo}

    def _undo_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        signature = _signature(self._undo) if self._undo else None
        after_result = list(signature.parameters.values())[1:] if signature else []
        return {p.name: arguments[p.name] for p in after_result if p.kind in BY_NAME and p.name in arguments}


def tool(
    *, undo: Callable[..., object] | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a function a tool. It needs exactly one of undo, read_only, deferred and irreversible.

    The undo is given the function's stored result, and then those of its arguments that it names.
    It may run more than once, and in a later process.
    """
    return lambda do: Tool(do, undo, options)


Tools = Sequence[Tool[..., Any] | str]
"""Functions, and names of the node's tools."""


def checked_tools(given: Tools) -> Tools:
    if isinstance(given, str | Tool):
        raise TypeError(f"tools takes a list, as in tools=[{given.name if isinstance(given, Tool) else repr(given)}]")
    tools = list(given)
    if strangers := [tool for tool in tools if not isinstance(tool, Tool | str)]:
        raise TypeError(f"{strangers[0]!r} is not a tool: decorate it with @agenttx.tool(...)")
    return tools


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
    locks = options.get("locks", ())
    locks = [locks] if isinstance(locks, str) else locks
    if not isinstance(locks, Sequence) or not all(isinstance(lock, str) for lock in locks):
        raise TypeError(f"the locks of {name!r} must be a string or a list of strings")
    return {
        "name": name,
        "kind": f"TOOL_KIND_{kinds[0]}",
        "idempotent": options.get("idempotent", False),
        "undoByKey": options.get("undo_by_key", False),
        "timeoutMs": math.ceil(min(options.get("timeout", 0) * 1000, 2**32 - 1)),
        "tries": options.get("tries", 0),
        "locks": list(locks),
    }


def _declare_approval(name: str, approval: object) -> Message:
    if isinstance(approval, bool):
        return {"approval": approval}
    if isinstance(approval, Mapping):
        return {"approvalSchemaJson": encode(dict(approval))}
    if callable(approval):
        return {"approvalAsked": True}
    raise TypeError(f"the approval of {name!r} must be True, False, a JSON Schema or a function, and not {approval!r}")


def _named_by(function: Callable[..., object], arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that function names, or all if it takes any keyword."""
    signature = _signature(function)
    parameters = signature.parameters.values() if signature else ()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return arguments
    return {p.name: arguments[p.name] for p in parameters if p.kind in BY_NAME and p.name in arguments}


def _is_async(function: Callable[..., object]) -> bool:
    forms = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)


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
