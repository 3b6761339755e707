import pytest

from hub.api.extensions.prometheus import parse_address, parse_secret_name, parse_selector


@pytest.mark.parametrize("address", ["http://prometheus.monitoring:9090", "https://[::1]:9090/prometheus"])
def test_an_address_may_have_a_path_and_a_slash_at_its_end(address):
    assert parse_address(address) == parse_address(f" {address}/\n") == address


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("", "http or https URL"),
        ("prometheus:9090", "http or https URL"),
        ("ftp://prometheus", "http or https URL"),
        ("http://prometheus:99999", "http or https URL"),
        ("http://[prometheus", "http or https URL"),
        ("http://hub:hunter2/x@prometheus", "http or https URL"),
        ("http://prome\ntheus", "without spaces"),
        pytest.param("http://" + "a" * 1000, "at most 1000", id="long"),
        ("https://hub:hunter2@prometheus", "must not hold credentials"),
        ("https://prometheus/?token=hunter2", "no query"),
        ("https://prometheus/api/v1/query", "end before /api/v1"),
    ],
)
def test_a_wrong_address_is_refused_without_being_repeated(address, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        parse_address(address)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "matchers"),
    [
        ('cluster="east"', ['cluster="east"']),
        ("cluster=us-east.1", ['cluster="us-east.1"']),
        ("{ cluster = 'a,b' , env=~\"prod.*\", }\n", ['cluster="a,b"', 'env=~"prod.*"']),
        (r'site!~"a\\.b",note!="\"} or up{"', [r'site!~"a\\.b"', r'note!="\"} or up{"']),
    ],
)
def test_a_selector_is_read_as_people_write_it(text, matchers):
    assert list(parse_selector(text)) == matchers


@pytest.mark.parametrize("text", ["", "{}", "east", 'a="b"} or up{c="d"', 'a="b" c="d"', '__name__="up"', 'a="b'])
def test_anything_but_label_matchers_is_refused(text):
    with pytest.raises(ValueError, match="must be label matchers"):
        parse_selector(text)


def test_a_secret_is_named_without_a_namespace():
    with pytest.raises(ValueError, match="in the hub's namespace"):
        parse_secret_name("monitoring/prometheus")
