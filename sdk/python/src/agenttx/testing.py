"""For tests of code that uses this package: a throwaway node, and keys for calling a tool directly."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ._async import AsyncClient
from ._errors import AgentTxError
from ._keys import made_up, using
from ._sync import Client

__all__ = ["Node", "key", "node"]

_START_SECONDS = 180
_READY = re.compile(r"^  API +(\S+).*^agenttx is ready", re.DOTALL | re.MULTILINE)
_FREE_PORTS = ("--listen-addr", "127.0.0.1:0", "--temporal-port", "0", "--ui-port", "0")


@dataclass(frozen=True)
class Node:
    """A node that is running."""

    address: str
    data_dir: Path
    """Has the fs tools' folder "workspace", and the delivered effects in "outbox.jsonl"."""
    client: Client
    async_client: AsyncClient


@contextlib.contextmanager
def node(
    tools_file: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
    *,
    binary: str | os.PathLike[str] | None = None,
) -> Iterator[Node]:
    """Run a node on free ports in a temporary folder. Both go when the block ends, or when this process dies.

    Args:
        tools_file: The node's own tools.
        flags: More flags of `agenttx serve`. It gets no AGENTTX_ or TEMPORAL_ variable of this process.
        binary: The program. By default AGENTTX_BIN, or agenttx on PATH.
    """
    if isinstance(flags, str):
        raise TypeError(f"flags takes a list, as in flags={flags.split()!r}")
    program = _find(binary)
    folder = Path(tempfile.mkdtemp(prefix="agenttx-"))
    command = [program, "serve", "--data-dir", str(folder / "data"), *_FREE_PORTS]
    command += [*(["--tools-file", os.fspath(tools_file)] if tools_file else []), *flags]
    with (
        open(folder / "log", "ab") as output,
        open(folder / "log", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).with_name("_warden.py")), str(folder), *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={name: value for name, value in os.environ.items() if not name.startswith(("AGENTTX_", "TEMPORAL_"))},
            start_new_session=True,  # What ends the test's process group must leave it to clean up.
        ) as warden,
    ):
        try:
            printed, deadline = "", time.monotonic() + _START_SECONDS
            while not (ready := _READY.search(printed := printed + log.read())):
                if warden.poll() is not None or time.monotonic() > deadline:
                    raise AgentTxError(f"the node did not start: {(printed + log.read()).strip()[-2000:]}")
                time.sleep(0.02)
            yield _connect(ready[1], folder / "data")
        finally:
            warden.communicate(b"\n")  # Closing the pipe would not do, as a forked process may have it too.


@contextlib.contextmanager
def key(value: str | None = None) -> Iterator[str]:
    """Give the functions that the block calls directly, such as a tool and its undo, one agenttx.key()."""
    keys = made_up(value)
    with using(keys):
        yield keys.do


def _find(binary: str | os.PathLike[str] | None) -> str:
    name = os.fspath(binary or os.environ.get("AGENTTX_BIN") or "agenttx")
    if found := shutil.which(name):
        return found
    raise AgentTxError(f"there is no program {name!r}: put agenttx on PATH, or name it in AGENTTX_BIN or with binary=")


def _connect(address: str, data_dir: Path) -> Node:
    # The token and the certificate in the environment are those of another node.
    clients = Client(address, token="", tls=False), AsyncClient(address, token="", tls=False)
    return Node(address, data_dir, *clients)
