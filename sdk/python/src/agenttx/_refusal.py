"""A refusal in Connect's JSON, as an error."""

import base64
from collections.abc import Iterator

from ._errors import BusyError, ConflictError, NodeError
from ._json import Message

# The fields of google.rpc.ErrorInfo.
_REASON, _METADATA = 1, 3


def error_from(refusal: Message, transaction_id: str) -> NodeError:
    message, code = refusal.get("message") or refusal["code"], refusal["code"]
    for detail in refusal.get("details", []):
        if detail.get("type") == "google.rpc.ErrorInfo":
            # Connect leaves out the padding, and promises only this binary form.
            info = list(_fields(base64.b64decode(detail["value"] + "==")))
            if (_REASON, b"HELD") in info:
                return BusyError(message, code)
            if (_REASON, b"STALE_STEP") in info:
                entries = [dict(_fields(entry)) for number, entry in info if number == _METADATA]
                step = next((int(entry[2]) for entry in entries if entry[1] == b"stale_step"), 0)
                return ConflictError(message, code, transaction_id, step)
    return NodeError(message, code)


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Read a protobuf message whose fields are all strings or messages."""
    while data:
        tag, data = _varint(data)
        size, data = _varint(data)
        yield tag >> 3, data[:size]
        data = data[size:]


def _varint(data: bytes) -> tuple[int, bytes]:
    size = next(i for i, byte in enumerate(data, 1) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:size])), data[size:]
