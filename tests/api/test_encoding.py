import orjson
import pytest

from hub.api.encoding import decode, encode


def test_an_absurdly_nested_item_costs_only_its_own_depths():
    deep = b'{"a":' * 3000 + b'"]}\\""' + b"}" * 3000
    items = decode(b'[{"name":"[{"},' + deep + b',{"name":"last"}]')
    assert (items[0], items[2]) == ({"name": "[{"}, {"name": "last"})
    assert encode(items).count(b'{"a":') == 198


@pytest.mark.parametrize("text", [b"", b"<html>", b"[" * 3000, b'"a\\"' * 50000], ids=len)
def test_what_is_not_json_is_still_refused(text):
    with pytest.raises(orjson.JSONDecodeError):
        decode(text)
