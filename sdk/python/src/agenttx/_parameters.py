"""A tool's parameters as a pydantic model, which gives their schema and checks a call's arguments."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import pydantic

from ._annotations import Annotations, unwrap
from ._errors import Refused

BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Parameters:
    def __init__(self, tool: str, function: Callable[..., object], *, needs_schema: bool) -> None:
        self._tool, self._annotations, self._needs_schema = tool, Annotations(function), needs_schema
        parameters = list(inspect.signature(function).parameters.values())
        if any(p.kind is p.POSITIONAL_ONLY for p in parameters):
            raise TypeError(f"{tool!r} has a positional-only parameter, and a tool's arguments come by name")
        if parameters and parameters[0].name == "self" and parameters[0].annotation is parameters[0].empty:
            raise TypeError(f"{tool!r} takes self: wrap the bound method, as in agenttx.tool(...)(crm.{tool})")
        self._open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        # What a partial has fixed, such as the user's id, is not the model's to choose.
        self._hidden = unwrap(function)[1]
        named = [p for p in parameters if p.kind in BY_NAME and p.name not in self._hidden]
        try:
            self._model = self._build(named)
        except (pydantic.PydanticUserError, NameError):
            named = [p for p in named if self._is_for_model(p)]
            self._model = self._build(named)
        self.names = [p.name for p in named]

    def schema(self) -> dict[str, Any]:
        return self._model.model_json_schema()

    def read(self, text: str) -> dict[str, Any]:
        try:
            model = self._model.model_validate_json(text)
        except pydantic.ValidationError as invalid:
            raise Refused(f"invalid arguments: {invalid}") from None
        extra = model.model_extra or {}
        if hidden := self._hidden & extra.keys():
            raise Refused(f"invalid arguments: unexpected argument {min(hidden)!r}")
        return {name: getattr(model, f"argument_{name}") for name in self.names} | extra

    def _is_for_model(self, parameter: inspect.Parameter) -> bool:
        """Leave a parameter that JSON cannot fill, such as a connection or a callback, to its default."""
        try:
            self._build([parameter])
        except (pydantic.PydanticUserError, NameError) as unfit:
            if parameter.default is parameter.empty or isinstance(parameter.default, pydantic.fields.FieldInfo):
                raise TypeError(
                    f"JSON cannot fill the parameter {parameter.name!r} of {self._tool!r}: "
                    "give it another type or a default, or fix it with functools.partial"
                ) from unfit
            self._hidden.add(parameter.name)
            return False
        return True

    def _build(self, parameters: list[inspect.Parameter]) -> "type[pydantic.BaseModel]":
        fields: dict[str, Any] = {f"argument_{p.name}": self._field(p) for p in parameters}
        config = pydantic.ConfigDict(extra="allow" if self._open else "forbid")
        model: type[pydantic.BaseModel] = pydantic.create_model(self._tool, __config__=config, **fields)
        model.model_rebuild(_types_namespace=self._annotations.names)
        if self._needs_schema:
            model.model_json_schema()
        return model

    def _field(self, parameter: inspect.Parameter) -> object:
        # Aliases keep parameters such as json, schema or _id apart from pydantic's own names.
        alias = pydantic.Field(alias=parameter.name)
        annotation, default = self._annotations.of(parameter.name), parameter.default
        if isinstance(default, pydantic.fields.FieldInfo):
            return Annotated[annotation, default, alias]
        field: Any = Annotated[annotation, alias]
        return field if default is parameter.empty else (field, default)
