import pytest

from hub.lifecycle.outage import Fate, Outage, is_mass_loss
from tests.support.values import NOW


@pytest.mark.parametrize(
    ("fleet", "down", "written_off", "expected"),
    [
        ("ab", "ab", "", False),
        ("abc", "a", "", False),
        ("abc", "ab", "", True),
        ("abcd", "ab", "", False),
        ("abcde", "a", "bc", False),
        ("abcde", "ab", "c", False),
        ("abcde", "ab", "cd", True),
    ],
)
def test_a_mass_loss_is_most_of_three_or_more_not_counting_those_given_up(fleet, down, written_off, expected):
    outages = [Outage(name, NOW) for name in down] + [Outage(name, NOW, fate=Fate.LOST) for name in written_off]
    assert is_mass_loss(fleet, outages) is expected
