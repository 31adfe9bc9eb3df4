"""Requests to the node, in Connect's JSON, sent again while it is out of reach."""

import asyncio
import json
import os
import re
import socket
import ssl
import time
from collections.abc import Callable

import httpx

from ._errors import NodeError
from ._json import Message

FIRST_PAUSE = 0.01
LONGEST_PAUSE = 0.2  # Well within the time that a restarted node keeps a hold.
_STEADY = 1.0  # A connection that lasted this long ended one outage, and its loss starts another.
_TIMEOUTS = httpx.Timeout(None, connect=5).as_dict()  # A step, or a hold, may take any time.
_PROXY_CODES = {401: "unauthenticated", 403: "permission_denied"} | dict.fromkeys((502, 503, 504), "unavailable")
# With no time limit on a reply, only probes find a node whose machine has gone.
_KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 15)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class Node:
    """Where a node is, and how to reach it."""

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
        if tls is None and (authority := os.environ.get("AGENTTX_TLS_CA")):
            with open(authority, encoding="utf-8-sig") as pem:
                tls = ssl.create_default_context(cadata=pem.read())
        self._url = _base_url(address or os.environ.get("AGENTTX_LISTEN_ADDR", ""), secure=tls is not None)
        self._tls = tls or ssl.create_default_context()
        self._resend_for = resend_for
        self._headers = {"Content-Type": "application/json"}
        if token := (os.environ.get("AGENTTX_TOKEN", "") if token is None else token).strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token has a character that a header cannot carry")
            self._headers["Authorization"] = f"Bearer {token}"
        # Until a connection was made, there is no restart to wait for.
        self._seen = False


class Link:
    """One transaction's connections. A pool shared by many would cost time for each of them at every request."""

    def __init__(self, node: Node) -> None:
        self._node = node
        # A bare transport follows no redirect, takes no proxy from the environment and logs no line per request.
        self._transport = httpx.AsyncHTTPTransport(
            verify=node._tls, limits=httpx.Limits(max_connections=None), socket_options=_KEEPALIVE
        )

    async def close(self) -> None:
        await self._transport.aclose()

    async def send(
        self, method: str, request: Message, *, repeatable: bool = True, on_sent: Callable[[], None] | None = None
    ) -> Message:
        """Call a method of the API. A request that is not repeatable is sent again only if it cannot have arrived."""
        node, give_up, pause = self._node, None, FIRST_PAUSE
        body = json.dumps(request, ensure_ascii=False).encode()
        while True:
            began, connected = time.monotonic(), False

            async def trace(event: str, _: object) -> None:
                nonlocal connected
                if event == "http11.send_request_headers.started":
                    connected = node._seen = True
                elif event == "http11.send_request_body.complete" and on_sent:
                    on_sent()

            try:
                return await self._post(method, body, {"timeout": _TIMEOUTS, "trace": trace})
            except NodeError as refusal:
                if refusal.code not in ("unavailable", "canceled"):
                    raise
                failure = refusal
            except (httpx.TransportError, OSError) as broken:
                failure = self._explain(broken, maybe_ran=connected and not repeatable)
                if connected and time.monotonic() - began > _STEADY:
                    give_up = None
            give_up = give_up or time.monotonic() + node._resend_for
            if not node._seen or time.monotonic() >= give_up or (connected and not repeatable):
                raise failure
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _post(self, method: str, body: bytes, extensions: dict[str, object]) -> Message:
        url = f"{self._node._url}/agenttx.v1.AgentTxService/{method}"
        request = httpx.Request("POST", url, headers=self._node._headers, content=body, extensions=extensions)
        response = await self._transport.handle_async_request(request)
        await response.aread()
        reply: Message | None = None
        if response.headers.get("Content-Type", "").startswith("application/json"):
            reply = response.json()
        if reply is not None and response.status_code == httpx.codes.OK:
            return reply
        if reply and "code" in reply:
            raise NodeError(reply.get("message") or reply["code"], reply["code"])
        raise NodeError(
            f"{self._node._url} answered HTTP {response.status_code}: {response.text.strip()[:200]!r}",
            _PROXY_CODES.get(response.status_code, "unknown"),
        )

    def _explain(self, broken: Exception, *, maybe_ran: bool) -> NodeError:
        url, why = self._node._url, str(broken) or type(broken).__name__
        if maybe_ran:
            text = f"the reply from {url} was lost ({why}), and the call may have run: inspect the transaction first"
        elif isinstance(broken, httpx.ConnectError) and "[SSL" not in why:
            text = f"no agenttx node at {url} ({why}): start one with `agenttx serve`"
        else:
            text = f"cannot reach the agenttx node at {url}: {why}"
        return NodeError(text, "unavailable")


def _base_url(address: str, *, secure: bool) -> str:
    scheme, _, rest = address.strip().rpartition("://")
    # A node that listens on every interface is dialled on loopback.
    rest = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:\d)", "127.0.0.1", rest.rstrip("/")) or "127.0.0.1:50051"
    url = f"{'https' if secure or scheme.lower() == 'https' else 'http'}://{rest}"
    try:
        if scheme.lower() in ("", "http", "https") and (httpx.URL(url).port or 0) < 1 << 16:
            return url
    except httpx.InvalidURL:
        pass
    raise ValueError(f"the address {address!r} is neither a host and port nor an http or https URL")
