import os
import socket
import ssl

import pytest
from helpers import status

import agenttx


def test_no_node_says_how_to_start_one() -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = agenttx.Client(f":{closed.getsockname()[1]}")
        with pytest.raises(agenttx.NodeError, match="agenttx serve"), client.transaction():
            pass
        with pytest.raises(agenttx.Suspended, match="agenttx serve"):
            client.run("job", lambda tx: None)


@pytest.mark.parametrize("address", ["grpc://127.0.0.1:1", "127.0.0.1:port", "127.0.0.1:65536"])
def test_bad_address(address: str) -> None:
    with pytest.raises(ValueError, match="neither a host and port"):
        agenttx.Client(address)


def test_token_and_tls(monkeypatch: pytest.MonkeyPatch) -> None:
    url, authority = os.environ["TEST_TLS_URL"], os.environ["TEST_TLS_CA"]
    assert agenttx.Client(url, tls=ssl.create_default_context(cafile=authority)).request("ListTools")["tools"]
    with pytest.raises(agenttx.NodeError, match=r"cannot reach .* certificate"):
        agenttx.Client(url).request("ListTools")
    with pytest.raises(agenttx.NodeError, match="token is missing or wrong"):
        agenttx.Client(token="wrong").request("ListTools")
    monkeypatch.setenv("AGENTTX_TLS_CA", authority)
    assert agenttx.Client(url.removeprefix("https://")).request("ListTools")["tools"]


def test_lost_replies_run_nothing_twice(id: str) -> None:
    events: list[str] = []

    def body(tx: agenttx.Saga) -> None:
        tx.step("a", lambda: events.append("do"), lambda _: events.append("undo"))
        tx.call("b", "kv.get", {"key": id})

    with pytest.raises(agenttx.RolledBack):
        agenttx.Client(os.environ["TEST_LOSSY_URL"]).run(id, body)
    assert events == ["do", "undo"]


def test_partial_rollback_is_not_sent_again(id: str) -> None:
    with agenttx.Client(os.environ["TEST_LOSSY_URL"]).transaction(id) as tx:
        tx.call("kv.put", {"key": id})
        with pytest.raises(agenttx.NodeError, match="may have run"):
            tx.rollback(to_step=1)
    assert status(id) == "COMMITTED"
