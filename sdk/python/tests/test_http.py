import contextlib
import http.server
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

import agenttx

JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
EMPTY = JSON + b"Content-Length: 2\r\n\r\n{}"


@contextlib.contextmanager
def serving(*replies: bytes, hang_up: bool = False) -> Iterator[tuple[agenttx.Client, list[int]]]:
    """Give a client of a server that answers with these bytes, and the port that each request came from."""
    ports: list[int] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            ports.append(self.client_address[1])
            self.wfile.write(replies[len(ports) - 1])
            self.close_connection = hang_up

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield agenttx.Client(f":{server.server_port}", resend_for=0), ports
        finally:
            server.shutdown()


def test_one_connection_carries_many_requests() -> None:
    chunked = JSON + b'Transfer-Encoding: chunked\r\n\r\n4\r\n{"a"\r\n3\r\n:1}\r\n0\r\n\r\n'
    with serving(EMPTY, chunked, EMPTY) as (client, ports):
        assert [client.request("Write") for _ in range(3)] == [{}, {"a": 1}, {}]
    assert len(set(ports)) == 1


@pytest.mark.parametrize("first", [JSON + b"Connection: close\r\nContent-Length: 2\r\n\r\n{}", EMPTY + EMPTY])
def test_a_connection_that_is_closing_or_out_of_step_is_not_used_again(first: bytes) -> None:
    with serving(first, EMPTY) as (client, ports):
        assert [client.request("Write") for _ in range(2)] == [{}, {}]
    assert len(set(ports)) == 2


@pytest.mark.parametrize("reply", [b"", EMPTY[:-1], b"SSH-2.0\r\n\r\n"])
def test_a_broken_reply_is_a_lost_one(reply: bytes) -> None:
    with serving(reply, hang_up=True) as (client, _), pytest.raises(agenttx.NodeError, match="may have run"):
        client.request("Write")


def test_a_request_over_the_limit_is_refused(client: agenttx.Client) -> None:
    with pytest.raises(agenttx.NodeError) as raised:
        client.request("ExecuteStep", {"argumentsJson": "x" * (9 << 20)})
    assert raised.value.code == "invalid_argument"


def test_a_program_exits_quietly_with_idle_connections() -> None:
    program = "import agenttx; agenttx.Client().request('ListTools')"
    env = os.environ | {"PYTHONPATH": str(Path(agenttx.__file__).parents[1])}
    ran = subprocess.run([sys.executable, "-X", "dev", "-c", program], env=env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
