from datetime import UTC, datetime

import pytest

from hub.lifecycle.workers.outage import Outage, OutageState, is_mass_loss
from tests.support.objects.values import NOW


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
    outages = [Outage(name, NOW) for name in down] + [Outage(name, NOW, state=OutageState.LOST) for name in written_off]
    assert is_mass_loss(fleet, outages) is expected


def test_forgetting_one_worker_does_not_release_the_brake_for_the_others():
    since = datetime.now(UTC)
    outages = [
        Outage("a", since, state=OutageState.FORGOTTEN),
        *(Outage(name, since, state=OutageState.HELD) for name in "bc"),
    ]
    assert is_mass_loss("abc", outages)
    assert not is_mass_loss("abc", outages[:2])
