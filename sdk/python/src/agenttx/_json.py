"""JSON, as the node sends and takes it."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

Message = dict[str, Any]
"""A request or reply: camelCase names, with zero values left out."""

Arguments = Mapping[str, object] | str | None
"""A tool's arguments. A string is sent as the JSON text, so that the node can tell a model what is wrong with it."""


def encode(value: object) -> str:
    """Return value as JSON. Dataclasses, models, dates, paths and the like are converted as by pydantic."""
    return escaped(json.dumps(to_jsonable_python(value, by_alias=True), allow_nan=False, ensure_ascii=False))


def escaped(text: str) -> str:
    """Escape lone surrogates, which a request cannot carry."""
    return text.encode(errors="backslashreplace").decode()
