import asyncio
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import PATIENCE, until

import agenttx


def is_up(address: str) -> bool:
    try:
        agenttx.Client(address, token="", resend_for=0).request("ListTools")
    except agenttx.NodeError:
        return False
    return True


def test_node_has_its_own_settings_and_is_removed(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    barrier = threading.Barrier(3)

    class Prices(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            barrier.wait(PATIENCE)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"cents": 5}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Prices) as prices:
        threading.Thread(target=prices.serve_forever, daemon=True).start()
        tools = tmp_path / "tools.yaml"
        url = f"http://127.0.0.1:{prices.server_port}/"
        tools.write_text(f"tools: [{{name: price, read_only: true, do: {{http: {{method: GET, url: '{url}'}}}}}}]")
        with monkeypatch.context() as developer:
            developer.setenv("AGENTTX_TLS_CA", os.environ["TEST_TLS_CA"])
            with agenttx.testing.node(tools) as node, node.client.transaction() as tx:
                assert [a.output for a in tx.answer_all([("", "price", None)] * 3)] == [{"cents": 5}] * 3
                tx.call("fs.write", {"path": "a.txt", "contents": "a"})
                assert (node.data_dir / "workspace" / "a.txt").read_text() == "a"
        prices.shutdown()
    assert not node.data_dir.parent.exists()
    assert not is_up(node.address)


def test_node_goes_when_its_test_is_killed() -> None:
    code = "import agenttx\nwith agenttx.testing.node() as n: print(n.address, n.data_dir, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(agenttx.__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as test:
        assert test.stdout
        address, folder = test.stdout.readline().strip().split(" ", 1)
        assert is_up(address)
        test.kill()
    until(lambda: not Path(folder).parent.exists())
    assert not is_up(address)


def test_node_says_why_it_did_not_start(tmp_path: Path) -> None:
    with pytest.raises(agenttx.AgentTxError, match="AGENTTX_BIN"), agenttx.testing.node(binary=tmp_path / "none"):
        pass
    with pytest.raises(agenttx.AgentTxError, match="no-such-flag"), agenttx.testing.node(flags=["--no-such-flag"]):
        pass


def test_tool_has_a_key_when_called_directly() -> None:
    @agenttx.tool(read_only=True)
    def keys() -> set[str]:
        return {agenttx.key(), agenttx.key()}

    @agenttx.tool(read_only=True)
    async def async_keys() -> set[str]:
        first = agenttx.key()
        await asyncio.sleep(0)
        return {first, agenttx.key()}

    assert len(keys() | keys() | asyncio.run(async_keys())) == 3
    with agenttx.testing.key("k1") as key:
        assert keys() == asyncio.run(async_keys()) == {agenttx.key()} == {key} == {"k1"}
        assert agenttx.undo_key() != key
    with pytest.raises(agenttx.AgentTxError, match="only within"):
        agenttx.key()
