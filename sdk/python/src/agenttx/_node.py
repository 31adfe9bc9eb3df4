"""Requests to the node, in Connect's JSON, sent again while it is out of reach."""

import asyncio
import contextlib
import functools
import json
import math
import os
import re
import socket
import ssl
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Literal

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError
from yarl import URL

from ._errors import NodeError
from ._json import Message
from ._refusal import error_from

FIRST_PAUSE = 0.01
LONGEST_PAUSE = 0.2  # Well within the time that a restarted node keeps a hold.
_STEADY = 1.0  # A connection that lasted this long ended one outage, and its loss starts another.
_PROXY_CODES = {401: "unauthenticated", 403: "permission_denied"} | dict.fromkeys((502, 503, 504), "unavailable")
_TIMEOUT = aiohttp.ClientTimeout(connect=5)  # A reply has none: a step, or a hold, may take any time.


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """With no time limit on a reply, only probes find a node whose machine has gone."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 15)
    return made


@functools.cache
def _session(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    """Return the connections that all clients share. A forked process has a loop of its own, and so shares none."""
    connector = aiohttp.TCPConnector(
        limit=0,  # Each hold keeps two requests open.
        keepalive_timeout=5,
        resolver=aiohttp.ThreadedResolver(),
        use_dns_cache=False,  # A node may restart at another address.
        socket_factory=_probing_socket,
    )
    session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())
    # The loop keeps it for good. Collected at exit, it would warn and, after a fork, close the parent's connections.
    loop.call_later(math.inf, lambda: session)
    return session


class _Body(aiohttp.Payload):
    """A request's JSON, which knows how far it got. aiohttp's tracing tells of a write only before it is made."""

    def __init__(self, data: bytes, on_sent: Callable[[], None] | None) -> None:
        super().__init__(data, content_type="application/json")
        self._size, self._on_sent = len(data), on_sent
        self.connected = False

    async def write(self, writer: AbstractStreamWriter) -> None:
        self.connected = True
        await writer.write(self._value)
        if self._on_sent:
            self._on_sent()

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)


class Node:
    """Where a node is, and how to reach it. Its coroutines run on the protocol's loop."""

    def __init__(
        self, address: str | None, token: str | None, tls: ssl.SSLContext | Literal[False] | None, resend_for: float
    ) -> None:
        if tls is None and (authority := os.environ.get("AGENTTX_TLS_CA")):
            with open(authority, encoding="utf-8-sig") as pem:
                tls = ssl.create_default_context(cadata=pem.read())
        self._url = _base_url(address or os.environ.get("AGENTTX_LISTEN_ADDR", ""), secure=bool(tls))
        if self._url.startswith("https:"):
            tls = tls or ssl.create_default_context()
        self._tls: ssl.SSLContext | bool = tls or True
        self._resend_for = resend_for
        self._headers = {"Accept-Encoding": "identity"}
        if token := (os.environ.get("AGENTTX_TOKEN", "") if token is None else token).strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token has a character that a header cannot carry")
            self._headers["Authorization"] = f"Bearer {token}"
        self._seen = False  # Until a connection was made, there is no restart to wait for.

    async def request(self, method: str, request: Message) -> Message:
        """Call a method that a user has named. Only reads are sent again."""
        if not re.fullmatch(r"\w+", method, re.ASCII):
            raise ValueError(f"{method!r} is not the name of a method")
        return await self.send(method, request, repeatable=method.startswith(("Get", "List", "Inspect", "Diff")))

    async def send(
        self, method: str, request: Message, *, repeatable: bool = True, on_sent: Callable[[], None] | None = None
    ) -> Message:
        """Call a method of the API. A request that is not repeatable is sent again only if it cannot have arrived."""
        give_up, pause = None, FIRST_PAUSE
        data = json.dumps(request, ensure_ascii=False).encode()
        while True:
            began, body = time.monotonic(), _Body(data, on_sent)
            try:
                return await self._post(method, body, request.get("transactionId", ""))
            except NodeError as refusal:
                if refusal.code not in ("unavailable", "canceled"):
                    raise
                failure = refusal
            except (aiohttp.ClientError, HttpProcessingError, OSError) as broken:
                failure = self._explain(broken, maybe_ran=body.connected and not repeatable)
                if body.connected and time.monotonic() - began > _STEADY:
                    give_up = None
            finally:
                self._seen |= body.connected
            give_up = give_up or time.monotonic() + self._resend_for
            if not self._seen or time.monotonic() >= give_up or (body.connected and not repeatable):
                raise failure
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _post(self, method: str, body: _Body, transaction_id: str) -> Message:
        url, session = f"{self._url}/agenttx.v1.AgentTxService/{method}", _session(asyncio.get_running_loop())
        async with session.post(
            url, data=body, headers=self._headers, ssl=self._tls, allow_redirects=False
        ) as response:
            content = await response.read()
        if response.headers.get("Content-Type", "").startswith("application/json"):
            reply: Message = json.loads(content)
            if response.status == HTTPStatus.OK:
                return reply
            if "code" in reply:
                raise error_from(reply, transaction_id)
        raise NodeError(
            f"{self._url} answered HTTP {response.status}: {content.decode(errors='replace').strip()[:200]!r}",
            _PROXY_CODES.get(response.status, "unknown"),
        )

    def _explain(self, broken: Exception, *, maybe_ran: bool) -> NodeError:
        url, why = self._url, str(broken) or type(broken).__name__
        if maybe_ran:
            text = f"the reply from {url} was lost ({why}), and the call may have run: inspect the transaction first"
        elif isinstance(broken, aiohttp.ClientConnectorError) and not isinstance(broken, aiohttp.ClientSSLError):
            text = f"no agenttx node at {url} ({broken.os_error}): start one with `agenttx serve`"
        else:
            text = f"cannot reach the agenttx node at {url}: {why}"
        return NodeError(text, "unavailable")


def _base_url(address: str, *, secure: bool) -> str:
    scheme, _, rest = address.strip().rpartition("://")
    # A node that listens on every interface is dialled on loopback.
    rest = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:\d)", "127.0.0.1", rest.rstrip("/")) or "127.0.0.1:50051"
    with contextlib.suppress(ValueError):
        # A user and password in it would take the token's header.
        url = URL(f"{'https' if secure or scheme.lower() == 'https' else 'http'}://{rest}").with_user(None)
        with contextlib.suppress(OSError):  # aiohttp takes an IPv4 address only in full, and not as 127.1.
            url = url.with_host(socket.inet_ntoa(socket.inet_aton(url.host or "")))
        if scheme.lower() in ("", "http", "https") and url.host and url.port:
            return str(url)
    raise ValueError(f"the address {address!r} is neither a host and port nor an http or https URL")


class BaseClient:
    """What the sync and the async client share."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: ssl.SSLContext | Literal[False] | None = None,
        resend_for: float = 30,
    ) -> None:
        """Make a client. It connects at the first request, and needs no closing.

        Args:
            address: A host and port, or an http or https URL. By default AGENTTX_LISTEN_ADDR, or 127.0.0.1:50051.
            token: The node's bearer token. By default AGENTTX_TOKEN.
            tls: Connect over TLS, with these certificates. By default those in the file AGENTTX_TLS_CA or,
                for an https address, the system's. With False, AGENTTX_TLS_CA is not read.
            resend_for: For how many seconds a request is sent again while the node is out of reach.
        """
        self._node = Node(address, token, tls, resend_for)
