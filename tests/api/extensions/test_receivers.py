import base64

import pytest

from hub.api import keys
from hub.api.extensions.receivers import Address, Format, receiver_in

URL = "https://example.com/hook/s3cret"


def read(**data):
    encoded = {key: value if isinstance(value, bytes) else value.encode() for key, value in data.items()}
    data = {key: base64.b64encode(value).decode() for key, value in encoded.items()}
    return receiver_in({"type": keys.RECEIVER, "metadata": {"name": "chat", "resourceVersion": "1"}, "data": data})


def test_files_as_people_save_them_are_read_like_clean_ones():
    receiver = read(url=f"\ufeff{URL}\r\n", format="Slack\n", headers="A: s3cret\r\n\r\nB:2 \r\n", namespaces="b, a\nc")
    assert receiver.address == Address(URL, Format.SLACK, (("A", "s3cret"), ("B", "2")))
    assert receiver.namespaces == ("a", "b", "c")
    assert "s3cret" not in repr(receiver)


def test_without_the_key_all_namespaces_may_choose_it_and_with_an_empty_one_none():
    assert (read(url=URL).allows("a"), read(url=URL, namespaces="").allows("a")) == (True, False)


def test_another_secret_is_no_receiver():
    assert receiver_in({"type": "Opaque", "metadata": {"name": "worker"}, "data": {"url": ""}}) is None


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ({}, "needs a url"),
        ({"url": "example.com/s3cret"}, "needs a url"),
        ({"url": "https://example.com:s3cret/"}, "needs a url"),
        ({"url": f"{URL} x"}, "without spaces"),
        ({"url": URL.encode("utf-16")}, "url is not text in UTF-8"),
        ({"url": URL, "format": "s3cret"}, "format must be json or slack"),
        ({"url": URL, "headers": "Bearer s3cret"}, "one on each line"),
        ({"url": URL, "namespaces": "*"}, "list of names"),
        ({"url": URL, "namespace": "a"}, "has the key namespace, and may have url"),
    ],
)
def test_a_mistake_is_named_without_the_value(data, problem):
    receiver = read(**data)
    assert (receiver.address, problem in receiver.problem, "s3cret" in receiver.problem) == (None, True, False)
