import itertools
import json

import pytest

import agenttx
from agenttx import ref

LOOKALIKE = "${steps.1.value}"


def test_text_stays_text(client: agenttx.Client, id: str) -> None:
    with client.transaction() as tx:
        tx.call("kv.put", {"key": id, "value": 12})
        arguments = {"key": id, "value": LOOKALIKE}
        assert tx.call("kv.put", arguments) == arguments
        assert tx.answer("1", "kv.put", json.dumps(arguments)).output == arguments
        assert tx.call("kv.put", arguments, literal=False)["value"] == 12
        assert tx.call("kv.put", {"key": id, "value": f"{LOOKALIKE} ${ref(1, 'value')}"}, literal=False) == {
            "key": id,
            "value": "12 $12",
        }


def test_references_mix_with_any_text(client: agenttx.Client, id: str) -> None:
    price = ref(1, "value", "prices", 0)
    pieces = ["$", "{steps.1.key}", "{steps.1", "{steps.x}", '\\":é', price]
    texts = ["".join(three) for three in itertools.product(pieces, repeat=3)]
    with client.transaction() as tx:
        tx.call("kv.put", {"key": id, "value": {"prices": [12]}})
        got = tx.call("kv.put", {"key": id, "value": {LOOKALIKE: price, "texts": texts}})["value"]
        assert got == {LOOKALIKE: 12, "texts": [text.replace(price, "12") for text in texts]}

        escapes = f'{{"key": "{id}", "value": "\\u0024{{steps.1.key}} {price}"}}'
        assert tx.call("kv.put", escapes)["value"] == "${steps.1.key} 12"
        assert tx.answer("1", "kv.put", f'{{"key": "\\x{price}').category == "malformed_json"


def test_saga_calls(client: agenttx.Client, id: str) -> None:
    def body(tx: agenttx.Saga) -> list[object]:
        def put(name: str, value: object, *, literal: bool = True) -> object:
            return tx.call(name, "kv.put", {"key": id, "value": value}, literal=literal)["value"]

        return [put("a", 12), put("b", LOOKALIKE), put("c", ref(1, "value")), put("d", LOOKALIKE, literal=False)]

    assert client.run(id, body) == [12, LOOKALIKE, 12, 12]


def test_mistakes_are_explained(client: agenttx.Client) -> None:
    for part in ("a.b", "{", "}"):
        with pytest.raises(ValueError, match="a dot or a brace"):
            ref(1, part)
    with pytest.raises(ValueError, match="from 1"):
        ref(0)
    with pytest.raises(ValueError, match="field's name"), client.transaction() as tx:
        tx.call("kv.put", {ref(1): 1})
