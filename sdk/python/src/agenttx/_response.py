"""An HTTP library's response, which a function has returned in place of its body or an error."""

from ._errors import Unknown
from ._facts import status_of, types_of

_SEE_OTHER = 303  # It says that a write has succeeded.
_WITHOUT_RAISE = {"http.HTTPResponse", "urllib.HTTPError", "urllib3.HTTPResponse"}

RETURN_THE_BODY = (
    "the function returned an HTTP response object, and should return its body, such as response.json() or .data"
)


class FailedResponse(Exception):
    """Carries a response as a library's own error does, so that the node gets the same facts."""

    def __init__(self, response: object) -> None:
        super().__init__(f"HTTP {status_of(response)}")
        self.response = response


def responses_in(result: object) -> list[object]:
    """Return the responses that result is or lists. Data that merely has a status is none."""
    return [
        item
        for item in (result if isinstance(result, list | tuple) else [result])
        if hasattr(type(item), "raise_for_status")
        or (hasattr(type(item), "read") and _WITHOUT_RAISE & {*types_of(item)})
    ]


def raise_if_failed(result: object) -> None:
    """Raise the error that the status of a returned response means."""
    responses = responses_in(result)
    errors = [FailedResponse(one) for one in responses if (status := status_of(one)) >= 300 and status != _SEE_OTHER]
    if not errors:
        return
    cause = errors[0] if len(errors) == 1 else ExceptionGroup(f"{len(errors)} requests failed", errors)
    if len(errors) < len(responses):
        raise Unknown(f"{len(errors)} of {len(responses)} requests failed, and the others succeeded") from cause
    raise cause
