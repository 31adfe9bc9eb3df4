"""Real libraries fail against a service of the test's own. Those that are not installed are skipped."""

import asyncio
import contextlib
import functools
import gc
import json
import re
import socket
import sqlite3
import struct
import threading
import urllib.request
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import aiohttp
import pydantic
import pytest

import agenttx

SAID = b'{"message": "the offer timed out for seat 4A"}'
RAW = {
    "half": b'HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n{"id"',
    "page": b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
    "garbage": b"what?\r\n\r\n",
    "closed": b"",
}


def answer(connection: socket.socket) -> None:
    with connection:
        ending = connection.recv(1 << 16).split()[1].split(b"/")[1].decode()
        if ending == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif ending != "hang":
            head = f"HTTP/1.1 {ending} \r\nContent-Length: {len(SAID)}\r\nConnection: close\r\n\r\n"
            connection.sendall(RAW.get(ending, head.encode() + SAID))
            connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError):
            while ending != "reset" and connection.recv(1 << 16):
                pass


@pytest.fixture(scope="module")
def urls() -> Iterator[Callable[[str], str]]:
    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=serve, daemon=True).start()
        yield lambda ending: f"http://127.0.0.1:{(deaf if ending == 'nobody' else listener).getsockname()[1]}/{ending}"


def by_urllib(_: Any, url: str, timeout: float) -> object:
    return json.loads(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"", timeout).read())


def by_aiohttp(_: Any, url: str, timeout: float) -> object:
    async def post() -> object:
        session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout))
        async with session, session.post(url) as reply:
            await reply.read()
            reply.raise_for_status()
            return await reply.json()

    return asyncio.run(post())


def by_requests(requests: Any, url: str, timeout: float) -> object:
    reply = requests.post(url, timeout=timeout, proxies={"http": ""})
    reply.raise_for_status()
    return reply.json()


def by_httpx(httpx: Any, url: str, timeout: float) -> object:
    return httpx.post(url, timeout=timeout, trust_env=False, verify=False).raise_for_status().json()


def outcome(client: agenttx.Client, do: Callable[[], object]) -> tuple[str, str]:
    """Return how the node took the failure, and its hint."""
    tries: list[None] = []

    @agenttx.tool(name="order", undo=lambda _: None, undo_by_key=True, tries=2)
    def tool() -> object:
        tries.append(None)
        return do()

    with contextlib.suppress(agenttx.NodeError), client.transaction(tools=[tool]) as tx:
        told = tx.answer("1", "order")
        story = client.request("InspectTransaction", {"transactionId": tx.id})
        # Or the block would wait a minute for the second undo.
        client.request("ResolveTransaction", {"transactionId": tx.id})
    assert not told.ok
    if "undo" in story["steps"][0]:
        return "may yet land" if "residue" in story else "unknown", told.content
    return "tried again" if len(tries) > 1 else "refused", told.content


ENDINGS = {
    **dict.fromkeys(["504", "524", "half", "reset", "closed", "garbage", "hang"], "may yet land"),
    **{"500": "unknown", "page": "unknown", "429": "tried again", "408": "tried again"},
    **dict.fromkeys(["422", "409", "nobody"], "refused"),
}


# urllib leaves an error's connection to the collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("post", [by_urllib, by_aiohttp, by_requests, by_httpx])
def test_http_libraries(client: agenttx.Client, urls: Callable[[str], str], post: Any) -> None:
    library = pytest.importorskip(post.__name__.removeprefix("by_"))
    got = {
        ending: outcome(client, functools.partial(post, library, urls(ending), 0.3 if ending == "hang" else 30))
        for ending in ENDINGS
    }
    gc.collect()
    assert {ending: taken for ending, (taken, _) in got.items()} == ENDINGS
    assert post is by_urllib or "seat 4A" in got["422"][1]


def returned(library: str, url: str) -> object:
    """Return the response to a write, whatever its status."""

    async def post() -> object:
        async with aiohttp.ClientSession() as session, session.post(url, allow_redirects=False) as reply:
            await reply.read()
            return reply

    module = pytest.importorskip(library)
    posts: dict[str, Callable[[], object]] = {
        "aiohttp": lambda: asyncio.run(post()),
        "httpx": lambda: module.post(url, trust_env=False, verify=False),
        "requests": lambda: module.post(url, proxies={"http": ""}),
        "urllib3": lambda: module.request("POST", url, retries=False),
    }
    return posts[library]()


@pytest.mark.parametrize("library", ["aiohttp", "httpx", "requests", "urllib3"])
def test_a_returned_response_is_judged_by_its_status(
    client: agenttx.Client, urls: Callable[[str], str], library: str
) -> None:
    pytest.importorskip(library)
    want = {ending: taken for ending, taken in ENDINGS.items() if ending.isdecimal()} | {"307": "unknown"}
    got = {ending: outcome(client, functools.partial(returned, library, urls(ending))) for ending in want}
    assert {ending: taken for ending, (taken, _) in got.items()} == want
    assert "seat 4A" in got["422"][1]

    order = agenttx.tool(name="order", undo=print)(lambda: returned(library, urls("201")))
    with pytest.raises(agenttx.ResidueError) as raised, client.transaction(tools=[order]) as tx:
        tx.call(order)
    assert re.search(r"has happened, but .* should return its body", str(raised.value.__cause__))


@pytest.mark.parametrize(
    ("endings", "want"), [("422 404", "refused"), ("201 422", "unknown"), ("201 504", "may yet land")]
)
def test_several_returned_responses(
    client: agenttx.Client, urls: Callable[[str], str], endings: str, want: str
) -> None:
    assert outcome(client, lambda: [returned("aiohttp", urls(ending)) for ending in endings.split()])[0] == want


@pytest.mark.parametrize(("ending", "done"), [("200", True), ("303", True), ("422", False)])
def test_an_undo_or_a_deferred_call_is_done_only_if_its_response_succeeded(
    client: agenttx.Client, urls: Callable[[str], str], ending: str, done: bool
) -> None:
    mail = agenttx.tool(name="mail", deferred=True)(lambda: returned("aiohttp", urls(ending)))
    order = agenttx.tool(name="order", undo=lambda _: mail())(lambda: 1)
    expected = contextlib.nullcontext() if done else pytest.raises(agenttx.UndeliveredError, match="422")
    with expected, client.transaction(tools=[mail]) as tx:
        tx.call(mail)
    left = contextlib.nullcontext() if done else pytest.raises(agenttx.ResidueError, match="422")
    with left, client.transaction(tools=[order]) as tx:
        tx.call(order)
        tx.rollback()


class ProbeResponse(pydantic.BaseModel):
    status_code: int = pydantic.Field(ge=100)


def test_data_with_a_status_is_no_response(client: agenttx.Client) -> None:
    probe = agenttx.tool(name="probe", read_only=True)(lambda: ProbeResponse(status_code=503))
    with client.transaction(tools=[probe]) as tx:
        assert tx.call(probe) == {"status_code": 503}


def test_only_validation_within_the_function_leaves_doubt(client: agenttx.Client) -> None:
    assert outcome(client, lambda: ProbeResponse.model_validate({"id": 7}))[0] == "unknown"

    @agenttx.tool(undo=print)
    def order(seat: Annotated[str, pydantic.AfterValidator(int)]) -> None:
        raise AssertionError

    with pytest.raises(agenttx.StepError, match="invalid arguments"), client.transaction(tools=[order]) as tx:
        tx.call(order, {"seat": "4A"})


def throw(error: Exception, cause: Exception | None = None) -> None:
    raise error from cause


def second_try() -> None:
    try:
        raise TimeoutError
    except TimeoutError:
        raise ConnectionRefusedError  # noqa: B904


def constraint() -> None:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript("create table t (a constraint 'timed out' check (a)); insert into t values (0)")


@pytest.mark.parametrize(
    ("do", "want"),
    [
        (lambda: throw(agenttx.Unknown("no word"), TimeoutError()), "may yet land"),
        (lambda: throw(agenttx.Refused("no word"), TimeoutError()), "refused"),
        (lambda: throw(ValueError("no such order"), ConnectionResetError()), "may yet land"),
        (lambda: throw(ExceptionGroup("", [ConnectionRefusedError(), TimeoutError()])), "may yet land"),
        (second_try, "may yet land"),
        (constraint, "refused"),
    ],
)
def test_causes(client: agenttx.Client, do: Callable[[], object], want: str) -> None:
    assert outcome(client, do)[0] == want


def test_errors_from_before_the_call_are_not_its_own(client: agenttx.Client) -> None:
    parse = agenttx.tool(name="parse", undo=print)(lambda text: json.loads(text))
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(agenttx.StepError), client.transaction(tools=[parse]) as tx:
            tx.call(parse, {"text": "{"})
