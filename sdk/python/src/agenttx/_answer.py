"""A model's tool calls, and what goes back to it."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._json import Message
from ._session import Arguments, succeeded


class ToolInfo(NamedTuple):
    """What a model needs to know about a tool."""

    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(NamedTuple):
    """A model's tool call."""

    id: str
    tool: str
    arguments: Arguments = None


@dataclass(frozen=True)
class Answer:
    """The answer to a model's tool call."""

    id: str
    """The call's own id."""
    ok: bool
    content: str
    """For the model: the output as JSON, or what failed, why, what no longer holds and what to send next.

    After a replay it also has the outputs of the steps that ran again.
    """
    step: int = 0
    """The step's number, as in ${steps.3.id}. 0 if the call was not run."""
    next_step: int = 0
    """The results of this step and of later ones do not hold."""
    category: str = ""
    """The kind of failure, such as "missing_record"."""
    context_reset: bool = False
    """Every step was undone: the model should forget their results, and keep the constraints."""
    fatal: bool = False
    """The model cannot go on: the transaction was aborted, or needs a person."""
    constraints: list[str] = field(default_factory=list)
    """The hints so far."""
    replayed: dict[int, Any] = field(default_factory=dict)
    """By step, the outputs of the calls that a replay ran again."""
    replay_stopped: str = ""
    """Why the replay stopped before next_step."""
    replay_offer: str = ""
    """Tells a model what replay would run again. Add it to content only if the model has a way to ask for that."""
    output_json: str = field(default="null", repr=False)
    """The tool's output as text."""

    @property
    def output(self) -> Any:
        """The tool's output, or None after a failure."""
        return json.loads(self.output_json) if self.ok else None


def answer_from(id: str, reply: Message) -> Answer:
    ok, step, output = succeeded(reply), reply.get("stepId", 0), reply.get("outputJson", "null")
    replayed = {again["stepId"]: again.get("outputJson", "null") for again in reply.get("replayed", [])}
    offer = reply.get("replayOffer", "")
    message = reply.get("message", "").removesuffix(offer).rstrip()
    lines = [f"Step {number} was replayed: {text}" for number, text in replayed.items()] + [message]
    if ok:
        lines.insert(0, output)
    elif "outputJson" in reply:  # It is a replayed step that failed.
        lines.insert(0, f"Step {step - len(replayed) - 1} succeeded: {output}")
    return Answer(
        id=id,
        ok=ok,
        content="\n".join(filter(None, lines)),
        step=step,
        next_step=reply.get("nextStepId", 0),
        category=reply.get("errorCategory", ""),
        context_reset=reply.get("contextReset", False),
        fatal=reply.get("status") == "STEP_STATUS_FAILED",
        constraints=reply.get("constraints", []),
        replayed={number: json.loads(text) for number, text in replayed.items()},
        replay_stopped=reply.get("replayStopped", ""),
        replay_offer=offer,
        output_json=output,
    )
