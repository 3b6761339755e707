import re
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hub.api import quantity
from hub.api.resources import Resource
from hub.api.validation.fields import value_of
from hub.errors import InvalidObjectError
from tests.support.actors.kube import RefusedError
from tests.support.objects.manifests import pod_template


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (2, 2),
        ("500m", Fraction(1, 2)),
        ("0.1", Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1e-30", Fraction(1, 10**9)),
        ("1e-999999999", Fraction(1, 10**9)),
        ("-.5k", -500),
        ("9007199254740993", 2**53 + 1),
        ("100Ei", 2**63 - 1),
    ],
)
def test_F_23_quantities_are_exact(text, value):
    assert quantity.parse(text) == value


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1 Gi", "1e", "1e1.5", "0x10", "\uff11", "1e999999999", "9" * 200])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(InvalidObjectError, match="quantity"):
        quantity.parse(text)


def test_cpu_rounds_up_to_millicores_and_all_else_to_units():
    assert quantity.amounts({"cpu": "100u", "memory": "1500m"}) == {"cpu": 1, "memory": 2000}


@pytest.mark.parametrize(
    ("resource", "text"), [("cpu", "1500m"), ("cpu", "1024"), ("cpu", "2k"), ("memory", "3Gi"), ("memory", "1G")]
)
def test_amounts_are_written_as_people_write_them(resource, text):
    assert quantity.text(resource, quantity.amount(resource, text)) == text


@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 10**6), st.sampled_from([1, 1000, 1024000, 2**60 * 1000]))
def test_F_23_writing_an_amount_loses_nothing(resource, count, size):
    assert quantity.parse(quantity.text(resource, count * size)) * 1000 == count * size


_DIGITS = st.text("0123456789", min_size=1, max_size=22)
_NUMBERS = _DIGITS | st.builds("{}.{}".format, _DIGITS | st.just(""), _DIGITS) | _DIGITS.map("{}.".format)
_SUFFIXES = st.sampled_from(["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "K", "i", "mi", "GB", "e", " k"])
_EXPONENTS = st.builds("{}{}".format, st.sampled_from(["e", "E", "e+", "e-"]), st.integers(0, 40))
_TEXTS = st.builds("{}{}{}".format, st.sampled_from(["", "", "+", "-", "--"]), _NUMBERS, _SUFFIXES | _EXPONENTS)


def _plain(canonical):
    """Reads the server's own spelling, which is a whole number and a suffix, without the code under test."""
    number, suffix = re.fullmatch(r"([-+]?[\d.]+)(.*)", canonical).groups()
    if suffix.endswith("i"):
        return Fraction(number) * 1024 ** ("KMGTPE".index(suffix[0]) + 1)
    exponent = int(suffix[1:]) if len(suffix) > 1 else 3 * ("num kMGTPE".index(suffix or " ") - 3)
    return Fraction(number) * Fraction(10) ** exponent


@settings(max_examples=400)
@given(_TEXTS)
def test_F_23_parsing_agrees_with_the_api_server(manager, text):
    """The size of an emptyDir is the rare field that the server parses and returns without rounding it further."""
    volume = {"name": "v", "emptyDir": {"sizeLimit": text}}
    template = {"metadata": {"name": "probe", "namespace": "default"}, "template": pod_template(volumes=[volume])}
    try:
        answer = manager.create(Resource("", "v1", "PodTemplate", "podtemplates", True), template, dryRun="All")
    except RefusedError as refusal:
        negative = refusal.code == 422
        assert quantity.parse(text) < 0 if negative else value_of(text) is None
    else:
        canonical = answer["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
        # From 10^21 on, the server reads the value correctly but has no suffix to write it back with.
        assume(abs(quantity.parse(text)) < 10**21 or re.search("[eE].*[0-9]", text))
        assert quantity.parse(text) == _plain(canonical)
