"""HTTP/1.1 connections, kept for reuse. h11 speaks the protocol.

A general client, such as httpx, doubles the processor time of a step.
"""

import asyncio
import functools
import socket
import ssl
from typing import NamedTuple, cast

import h11

_CONNECT_TIMEOUT = 5  # A reply has none: a step, or a hold, may take any time.
_IDLE_TIMEOUT = 5
_MAX_IDLE = 64
# So only probes find a node whose machine has gone.
_KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 15)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class Origin(NamedTuple):
    """What a connection leads to."""

    host: str
    port: int
    tls: ssl.SSLContext | None


class Response(NamedTuple):
    status: int
    content_type: bytes
    body: bytes


class Connection(asyncio.Protocol):
    """Carries one request at a time. Every failure is an OSError."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._http = h11.Connection(h11.CLIENT)
        self._arrived = asyncio.Event()
        self._lost: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        for option in _KEEPALIVE:
            transport.get_extra_info("socket").setsockopt(*option)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._arrived.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._lost = error or ConnectionError("the connection was closed")
        self.data_received(b"")

    def post(self, path: str, headers: dict[str, str], body: bytes) -> None:
        """Send a request. A small one has left this process when this returns."""
        head = h11.Request(method="POST", target=path, headers=[*headers.items(), ("Content-Length", str(len(body)))])
        self._transport.write(self._http.send(head) + self._http.send(h11.Data(body)))
        self._http.send(h11.EndOfMessage())

    async def response(self) -> Response:
        status, headers, chunks = 0, {}, []
        try:
            while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Response):
                    status, headers = event.status_code, dict(event.headers)
                elif isinstance(event, h11.Data):
                    chunks.append(event.data)
                elif event is h11.NEED_DATA:
                    self._arrived.clear()
                    await self._arrived.wait()
        except h11.RemoteProtocolError as garbled:
            raise ConnectionError(str(self._lost or garbled)) from None
        if self._http.their_state is h11.DONE and not self._transport.get_write_buffer_size():
            self._http.start_next_cycle()
        return Response(status, headers.get(b"content-type", b""), b"".join(chunks))

    def is_ready(self) -> bool:
        """Report whether it is between requests, and the other side has neither closed it nor spoken out of turn."""
        return self._http.our_state is h11.IDLE and self._http.trailing_data == (b"", False)

    def close(self) -> None:
        self._transport.abort()


class Pool:
    """The idle connections of all clients, so that a client needs no closing and a new one finds them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._idle: dict[Connection, asyncio.TimerHandle] = {}  # Oldest first, each with the timer that closes it.

    async def take(self, origin: Origin) -> Connection:
        for connection in reversed(self._idle):
            if connection.origin == origin and connection.is_ready():
                self._idle.pop(connection).cancel()
                return connection
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            _, connection = await self._loop.create_connection(
                lambda: Connection(origin), origin.host, origin.port, ssl=origin.tls, happy_eyeballs_delay=0.25
            )
        return connection

    def give_back(self, connection: Connection) -> None:
        """Keep a connection, or close it if its request was cut short."""
        if not connection.is_ready():
            connection.close()
            return
        self._idle[connection] = self._loop.call_later(_IDLE_TIMEOUT, self._drop, connection)
        if len(self._idle) > _MAX_IDLE:
            self._drop(next(iter(self._idle)))

    def _drop(self, connection: Connection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()


pool_of = functools.cache(Pool)
"""Returns an event loop's pool. A forked process has a loop of its own, and so shares no connection."""
