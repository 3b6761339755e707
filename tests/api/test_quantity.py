from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hub.api import quantity
from hub.errors import InvalidObjectError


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
