"""References to earlier outputs, kept apart from text that only looks like one."""

import json
import re
import secrets

from ._json import Message, escaped

# Stands for a reference's "$". Text from outside cannot hold it, as it never leaves this process.
_MARK = f"ref{secrets.token_hex(16)}"
_STEP = re.compile(rf"{_MARK}\{{steps\.(\d+)")
_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?', re.DOTALL)
_DOLLARS_BEFORE_MARK = re.compile(rf"(?<!\$)\$+(?={_MARK})")
_DOLLARS_BEFORE_EITHER = re.compile(rf"(?<!\$)\$+(?={_MARK}|\{{steps\.[0-9])")


def ref(step: int, *path: str | int) -> str:
    """Refer to a step's output, or to the field or list item at path in it.

    As a whole argument it becomes that value, of any type. Within a longer string it becomes the
    value's text. It has a meaning only in the arguments of a call that this process makes.
    """
    if type(step) is not int or step < 1:
        raise ValueError(f"a reference needs a step's number, from 1, and not {step!r}")
    parts = [str(part) for part in path]
    if unfit := [part for part in parts if re.search(r"[.{}]", part)]:
        raise ValueError(f"{unfit[0]!r} has a dot or a brace: give each part of a reference's path by itself")
    return f"{_MARK}{{{'.'.join(['steps', str(step), *parts])}}}"


def into_value(arguments: str, steps: set[int]) -> str:
    """Point each ref() to one of these steps at the field "value" of its output."""
    return _STEP.sub(lambda start: start[0] + ".value" * (int(start[1]) in steps), arguments) if steps else arguments


def spell(arguments: str, *, literal: bool) -> Message:
    """Return the fields of a request for these JSON arguments, with each ref() as the node spells it."""
    if _MARK not in arguments:
        return {"argumentsJson": arguments, "literal": literal}
    dollars = _DOLLARS_BEFORE_EITHER if literal else _DOLLARS_BEFORE_MARK

    def escape(string: re.Match[str]) -> str:
        if string[2]:  # The node takes a field's name as it is.
            if _MARK in string[1]:
                raise ValueError("a reference cannot be part of a field's name")
            return string[0]
        try:
            return escaped(json.dumps(dollars.sub(r"\g<0>\g<0>", json.loads(string[0])), ensure_ascii=False))
        except json.JSONDecodeError:  # The node says what is wrong with it.
            return string[0]

    return {"argumentsJson": _STRING.sub(escape, arguments).replace(_MARK, "$"), "literal": False}
