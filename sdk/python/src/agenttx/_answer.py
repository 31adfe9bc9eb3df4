"""A model's tool calls, and what goes back to it."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._json import Arguments, Message

_IS_HELD = "has not run: it is held until a person approves the commit."


class ToolInfo(NamedTuple):
    """What a model needs to know about a tool."""

    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(NamedTuple):
    """A model's tool call."""

    id: str | None
    tool: str
    arguments: Arguments = None


@dataclass(frozen=True)
class Answer:
    """The answer to a model's tool call."""

    id: str
    """The model's id for the call, or empty."""
    ok: bool
    content: str
    """For the model: the step's number and output, or what failed, why, what no longer holds and what to send next.

    After a replay it also has the outputs of the steps that ran again.
    """
    step: int = 0
    """The step's number, for ref() and replaces. 0 if the call was not run."""
    next_step: int = 0
    """The results of this step and of later ones do not hold."""
    category: str = ""
    """The kind of failure, such as "missing_record"."""
    repeated: bool = False
    """Nothing ran: this is the output of a write that stands under the same id, tool and arguments."""
    cause_step: int = 0
    """The step that the failure was traced to, or 0."""
    cause_is_guess: bool = False
    """Nothing proves that cause_step is at fault."""
    offered_step: int = 0
    """The step that the node offers to have replaced, or 0."""
    context_reset: bool = False
    """Every step was undone: the model should forget their results, and keep the constraints."""
    fatal: bool = False
    """The model cannot go on: the transaction was aborted, or needs a person."""
    constraints: list[str] = field(default_factory=list)
    """The hints so far."""
    replayed: dict[int, Any] = field(default_factory=dict)
    """By step, the outputs of the calls that a replay ran again. A held one has None."""
    replay_stopped: str = ""
    """Why the replay stopped before next_step."""
    replay_offer: str = ""
    """Tells a model what replay would run again. Add it to content only if the model has a way to ask for that."""
    output_json: str = field(default="null", repr=False)
    """The tool's output as text."""
    held: bool = False
    """The call has not run: it waits for a person's approval of the commit. It is ok, and the model goes on."""

    @property
    def output(self) -> Any:
        """The tool's output, or None after a failure and for a held call."""
        return json.loads(self.output_json) if self.ok and not self.held else None


def succeeded(reply: Message) -> bool:
    return reply.get("status") == "STEP_STATUS_SUCCESS"


def own_step(reply: Message) -> int:
    """Return the step whose output a reply has. A failure has one if it is a replayed step that failed."""
    step: int = reply["stepId"]
    return step if succeeded(reply) else step - len(reply.get("replayed", [])) - 1


def answer_from(id: str, reply: Message) -> Answer:
    return Answer(
        id=id,
        ok=succeeded(reply),
        content=_content(reply),
        step=reply.get("stepId", 0),
        next_step=reply.get("nextStepId", 0),
        category=reply.get("errorCategory", ""),
        repeated=reply.get("repeated", False),
        cause_step=reply.get("causeStep", 0),
        cause_is_guess=reply.get("causeIsGuess", False),
        offered_step=reply.get("offer", {}).get("replaces", 0),
        context_reset=reply.get("contextReset", False),
        fatal=reply.get("status") == "STEP_STATUS_FAILED",
        constraints=reply.get("constraints", []),
        replayed={again["stepId"]: _replayed_output(again) for again in reply.get("replayed", [])},
        replay_stopped=reply.get("replayStopped", ""),
        replay_offer=reply.get("replayOffer", ""),
        output_json=reply.get("outputJson", "null"),
        held=reply.get("held", False),
    )


def _replayed_output(again: Message) -> Any:
    return None if again.get("held") else json.loads(again.get("outputJson", "null"))


def _content(reply: Message) -> str:
    lines = []
    if not succeeded(reply) and reply.get("held"):
        lines.append(f"Step {own_step(reply)} {_IS_HELD}")
    elif "outputJson" in reply and not reply.get("held"):  # The message tells of a held call.
        verb = "returned earlier" if reply.get("repeated") else "succeeded"
        lines.append(f"Step {own_step(reply)} {verb}: {reply['outputJson']}")
    for again in reply.get("replayed", []):
        name = f" ({again['name']})" if "name" in again else ""
        outcome = _IS_HELD if again.get("held") else f"was replayed: {again.get('outputJson', 'null')}"
        lines.append(f"Step {again['stepId']}{name} {outcome}")
    return "\n".join(filter(None, [*lines, reply.get("message")]))
