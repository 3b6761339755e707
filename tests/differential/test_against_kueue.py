"""The same queues and arrivals go to a real Kueue and to the hub. Run it with `make test-differential`."""

import pytest

from hub.scheduling.quota.preemption.victims import Victims
from tests.differential import lockstep
from tests.differential.comparison import Comparison
from tests.differential.servers import both_sides
from tests.differential.worlds import World

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
CONFIGS = {
    "no fair sharing": {},
    "both strategies": {"fairSharing": {"preemptionStrategies": [FINAL, INITIAL]}},
    "the final share": {"fairSharing": {"preemptionStrategies": [FINAL]}},
    "the initial share": {"fairSharing": {"preemptionStrategies": [INITIAL]}},
}


@pytest.fixture
def compare(kueue, tmp_path_factory):
    def run(config, seeds, length, sabotage=None):
        with both_sides(kueue, config, tmp_path_factory, sabotage) as sides:
            steps = lockstep.run([World(seed) for seed in seeds], sides, length)
        comparison = Comparison(steps, config)
        print(comparison)
        return comparison

    return run


@pytest.mark.long
@pytest.mark.parametrize("name", CONFIGS)
def test_the_same_workloads_are_admitted_and_preempted_but_for_the_stated_differences(name, compare, request):
    worlds, length, first = map(int, request.config.getoption("--worlds").split(","))
    seeds = [seed for seed in range(first, first + worlds) if list(CONFIGS)[seed % len(CONFIGS)] == name]
    if not seeds:
        pytest.skip("no world of this run has this configuration")
    comparison = compare(CONFIGS[name], seeds, length)
    assert not comparison.unexplained, "\n\n".join(comparison.unexplained)
    assert comparison.figures["steps"] == len(seeds) * length
    assert comparison.figures["admissions"] and comparison.figures["preemptions"]


def spare_nobody(set_attribute=setattr):
    set_attribute(Victims, "spare_the_needless", lambda *_: None)


@pytest.mark.long
def test_a_hub_that_evicts_more_than_it_needs_is_caught(compare, monkeypatch):
    """The rule is broken here too, as it would be in the source, so the running hub agrees with its scheduler."""
    spare_nobody(monkeypatch.setattr)
    seeds_in_which_one_is_spared = [3, 30, 31]
    comparison = compare({}, seeds_in_which_one_is_spared, 6, spare_nobody)
    assert any("would not decide as Kueue did" in story for story in comparison.unexplained)
