import pytest

from hub.api.selectors import parse_selector
from hub.config import duration
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_holds_for_the_inputs_that_a_search_starts_from(name):
    target, seeds = TARGETS[name]
    for seed in seeds:
        target(seed.encode())


@pytest.mark.parametrize("text", ["tier in (a b)", "tier notin (a,b\fc)"])
def test_two_values_without_a_comma_are_not_taken_for_one(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        parse_selector(text)


def test_a_duration_has_only_the_digits_that_kueue_reads():
    with pytest.raises(ValueError, match="is not a duration"):
        duration("\u0667d")
