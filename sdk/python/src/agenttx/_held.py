"""What code gets in place of the result of a call that waits for approval."""

from typing import NoReturn

from ._errors import AgentTxError


class Held:
    """Stands for the result of a call that has not run. Code may ignore it, and any use of it raises AgentTxError."""

    def __init__(self, step: int) -> None:
        self.step = step
        """The step's number, for ref()."""

    def __repr__(self) -> str:
        return f"Held(step={self.step})"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Libraries probe for their own protocols.
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise AgentTxError(
            f"step {self.step} is held until a person approves the commit, and has no result yet: "
            f"give agenttx.ref({self.step}, ...) to the later writes that need it"
        )

    __bool__ = __eq__ = __getitem__ = __iter__ = __len__ = __str__ = _refuse
