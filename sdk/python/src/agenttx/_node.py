"""Requests to the node, in Connect's JSON, sent again while it is out of reach."""

import asyncio
import contextlib
import json
import os
import re
import ssl
import time
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from ._errors import NodeError
from ._http import Origin, Response, pool_of
from ._json import Message

FIRST_PAUSE = 0.01
LONGEST_PAUSE = 0.2  # Well within the time that a restarted node keeps a hold.
_STEADY = 1.0  # A connection that lasted this long ended one outage, and its loss starts another.
_PROXY_CODES = {401: "unauthenticated", 403: "permission_denied"} | dict.fromkeys((502, 503, 504), "unavailable")


class Node:
    """Where a node is, and how to reach it. Its coroutines run on the protocol's loop."""

    def __init__(self, address: str | None, token: str | None, tls: ssl.SSLContext | None, resend_for: float) -> None:
        if tls is None and (authority := os.environ.get("AGENTTX_TLS_CA")):
            with open(authority, encoding="utf-8-sig") as pem:
                tls = ssl.create_default_context(cadata=pem.read())
        url = _base_url(address or os.environ.get("AGENTTX_LISTEN_ADDR", ""), secure=tls is not None)
        if url.scheme == "https":
            tls = tls or ssl.create_default_context()
        self._url, self._path = url.geturl(), f"{url.path}/agenttx.v1.AgentTxService/"
        self._origin = Origin(url.hostname or "", url.port or (443 if tls else 80), tls)
        self._resend_for = resend_for
        self._headers = {"Host": url.netloc, "Content-Type": "application/json"}
        if token := (os.environ.get("AGENTTX_TOKEN", "") if token is None else token).strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token has a character that a header cannot carry")
            self._headers["Authorization"] = f"Bearer {token}"
        self._seen = False  # Until a connection was made, there is no restart to wait for.

    async def request(self, method: str, request: Message) -> Message:
        """Call a method that a user has named. Only reads are sent again."""
        if not re.fullmatch(r"\w+", method, re.ASCII):
            raise ValueError(f"{method!r} is not the name of a method")
        return await self.send(method, request, repeatable=method.startswith(("Get", "List", "Inspect")))

    async def send(
        self, method: str, request: Message, *, repeatable: bool = True, on_sent: Callable[[], None] | None = None
    ) -> Message:
        """Call a method of the API. A request that is not repeatable is sent again only if it cannot have arrived."""
        pool, give_up, pause = pool_of(asyncio.get_running_loop()), None, FIRST_PAUSE
        body = json.dumps(request, ensure_ascii=False).encode()
        while True:
            began, connection = time.monotonic(), None
            try:
                connection = await pool.take(self._origin)
                self._seen = True
                connection.post(self._path + method, self._headers, body)
                if on_sent:
                    on_sent()
                return self._read(await connection.response())
            except NodeError as refusal:
                if refusal.code not in ("unavailable", "canceled"):
                    raise
                failure = refusal
            except OSError as broken:
                failure = self._explain(broken, connected=connection is not None, repeatable=repeatable)
                if connection and time.monotonic() - began > _STEADY:
                    give_up = None
            finally:
                if connection:
                    pool.give_back(connection)
            give_up = give_up or time.monotonic() + self._resend_for
            if not self._seen or time.monotonic() >= give_up or (connection and not repeatable):
                raise failure
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _read(self, response: Response) -> Message:
        if response.content_type.startswith(b"application/json"):
            reply: Message = json.loads(response.body)
            if response.status == HTTPStatus.OK:
                return reply
            if "code" in reply:
                raise NodeError(reply.get("message") or reply["code"], reply["code"])
        raise NodeError(
            f"{self._url} answered HTTP {response.status}: {response.body.decode(errors='replace').strip()[:200]!r}",
            _PROXY_CODES.get(response.status, "unknown"),
        )

    def _explain(self, broken: OSError, *, connected: bool, repeatable: bool) -> NodeError:
        url, why = self._url, str(broken) or type(broken).__name__
        if connected and not repeatable:
            text = f"the reply from {url} was lost ({why}), and the call may have run: inspect the transaction first"
        elif connected or isinstance(broken, ssl.SSLError | TimeoutError):
            text = f"cannot reach the agenttx node at {url}: {why}"
        else:
            text = f"no agenttx node at {url} ({why}): start one with `agenttx serve`"
        return NodeError(text, "unavailable")


def _base_url(address: str, *, secure: bool) -> SplitResult:
    scheme, _, rest = address.strip().rpartition("://")
    # A node that listens on every interface is dialled on loopback.
    rest = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:\d)", "127.0.0.1", rest.rstrip("/")) or "127.0.0.1:50051"
    if scheme.lower() in ("", "http", "https") and re.fullmatch(r"[\w.:\[\]-]+(/[\w./%~-]*)?", rest, re.ASCII):
        with contextlib.suppress(ValueError):
            url = urlsplit(f"{'https' if secure or scheme.lower() == 'https' else 'http'}://{rest}")
            if url.hostname and url.port != 0:
                return url
    raise ValueError(f"the address {address!r} is neither a host and port nor an http or https URL")


class BaseClient:
    """What the sync and the async client share."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        resend_for: float = 30,
    ) -> None:
        """Make a client. It connects at the first request, and needs no closing.

        Args:
            address: A host and port, or an http or https URL. By default AGENTTX_LISTEN_ADDR, or 127.0.0.1:50051.
            token: The node's bearer token. By default AGENTTX_TOKEN.
            tls: Connect over TLS, with these certificates. By default those in the file AGENTTX_TLS_CA or,
                for an https address, the system's.
            resend_for: For how many seconds a request is sent again while the node is out of reach.
        """
        self._node = Node(address, token, tls, resend_for)
