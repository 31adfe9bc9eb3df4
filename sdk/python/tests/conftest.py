"""These tests need a node. `go test -tags external ./sdk/scenarios -run 'TestPython$'` starts one and runs them."""

import os
import uuid

import pytest

import agenttx


@pytest.fixture
def client() -> agenttx.Client:
    return agenttx.Client(os.environ["AGENTTX_LISTEN_ADDR"])


@pytest.fixture
def id() -> str:
    return str(uuid.uuid4())
