import pytest

from hub.api.selectors import parse_selector, selects

LABELS = {"region": "eu", "example.com/tier": "a"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("region=eu", True),
        (" region == eu , example.com/tier ", True),
        ("region!=eu", False),
        ("zone!=b,!spot", True),
        ("region in (us, eu),example.com/tier notin (b,c)", True),
        ("region notin (eu)", False),
        ("region=", False),
        ("!region", False),
    ],
)
def test_a_selector_reads_as_it_does_for_kubectl(text, expected):
    assert selects(parse_selector(text), LABELS) is expected


@pytest.mark.parametrize("text", ["", ",", "region in eu", "region in (eu", "region in ()", "a=b=c", "region: eu"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a label selector, such as"):
        parse_selector(text)
