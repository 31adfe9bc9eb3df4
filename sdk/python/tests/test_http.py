import contextlib
import http.server
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

import agenttx

EMPTY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"


class Request(NamedTuple):
    port: int
    path: str
    authorization: str | None


@contextlib.contextmanager
def serving(reply: bytes, hang_up: bool = False) -> Iterator[tuple[int, list[Request]]]:
    """Give the port of a server that answers with these bytes, and the requests that it got."""
    requests: list[Request] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(Request(self.client_address[1], self.path, self.headers["Authorization"]))
            self.wfile.write(reply)
            self.close_connection = hang_up

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, requests
        finally:
            server.shutdown()


def test_clients_share_a_connection_but_not_with_a_forked_process() -> None:
    program = """
import agenttx, os, sys, threading, time
# A module that is still in use at exit has its variables collected.
threading.Thread(target=lambda module: time.sleep(60), args=[agenttx._node], daemon=True).start()
agenttx.Client().request("Parent")
if not os.fork():
    agenttx.Client().request("Child")
    sys.exit()
os.wait()
agenttx.Client().request("Parent")
"""
    with serving(EMPTY) as (port, requests):
        env = os.environ | {"PYTHONPATH": str(Path(agenttx.__file__).parents[1]), "AGENTTX_LISTEN_ADDR": f":{port}"}
        command = [sys.executable, "-W", "default", "-W", "ignore:This process", "-c", program]
        ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stderr) == (0, "")  # Both exit without a word about their idle connections.
    before, child, after = (request.port for request in requests)
    assert before == after != child


@pytest.mark.parametrize(
    ("address", "prefix"),
    [
        ("0.0.0.0:{}", ""),
        ("127.1:{}", ""),
        (" HTTP://LocalHost:{}/ ", ""),
        ("http://name:password@127.0.0.1:{}", ""),
        ("127.0.0.1:{}/a+b@c:d/é f%2F/", "/a+b@c:d/%C3%A9%20f%2F"),
    ],
)
def test_addresses(address: str, prefix: str, monkeypatch: pytest.MonkeyPatch) -> None:
    with serving(EMPTY) as (port, requests):
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")  # A proxy would be sent the whole URL.
        agenttx.Client(address.format(port), token="secret").request("Write")
    assert [request[1:] for request in requests] == [(f"{prefix}/agenttx.v1.AgentTxService/Write", "Bearer secret")]


def test_a_redirect_is_not_followed() -> None:
    redirect = b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"
    with serving(redirect) as (port, requests), pytest.raises(agenttx.NodeError, match="HTTP 307"):
        agenttx.Client(f":{port}").request("Write")
    assert len(requests) == 1


@pytest.mark.parametrize("reply", [b"", EMPTY[:-1], b"SSH-2.0\r\n\r\n"])
def test_a_broken_reply_is_a_lost_one(reply: bytes) -> None:
    with serving(reply, hang_up=True) as (port, requests), pytest.raises(agenttx.NodeError, match="may have run"):
        agenttx.Client(f":{port}").request("Write")
    assert len(requests) == 1


def test_a_request_over_the_limit_is_refused(client: agenttx.Client) -> None:
    with pytest.raises(agenttx.NodeError) as raised:
        client.request("ExecuteStep", {"argumentsJson": "x" * (9 << 20)})
    assert raised.value.code == "invalid_argument"
