"""The real leader under seeded faults. `make simulate-faults` runs more seeds, and replays one."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from hub.scheduling.scheduler import Scheduler
from tests.simulation.run import simulate
from tests.simulation.safeguards import SAFEGUARDS

SEEDS = 200
_AT_ONCE = 20
_MOST_SEEDS_TO_NOTICE = 60


@pytest.mark.parametrize("first", range(1, SEEDS, _AT_ONCE))
def test_the_promises_hold_and_everything_ends(virtual_postgres, first):
    seen = Counter()
    for seed in range(first, first + _AT_ONCE):
        outcome = simulate(virtual_postgres, seed, jobs=10, faults=6)
        assert not outcome.violations, f"{outcome}\nReplay: ARGS='--first {seed} --jobs 10 --faults 6' SEEDS=1"
        seen += outcome.seen
    assert {"Started", "Succeeded", "AwaitingWorker", "PlacementFailed", "WorkerUnreachable"} <= set(seen)


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_a_safeguard_that_is_switched_off_is_noticed(virtual_postgres, name):
    safeguard = SAFEGUARDS[name]
    with safeguard.switched_off():
        seeds = (*safeguard.seeds, *range(_MOST_SEEDS_TO_NOTICE))
        outcomes = (safeguard.run(virtual_postgres, seed) for seed in seeds)
        broken = next((outcome for outcome in outcomes if outcome.violations), None)
    assert broken and broken.violations[0][:2] in safeguard.promises, broken
    assert any("BROKEN" in line for line in broken.story)
    for seed in {broken.seed, *safeguard.seeds}:
        assert not (outcome := safeguard.run(virtual_postgres, seed)).violations, outcome


def test_a_seed_replays_exactly_in_another_process_whatever_ran_before(virtual_postgres):
    seeds = range(1, 7)
    command = [sys.executable, "-m", "tests.simulation", f"--seeds={len(seeds)}", "--show=digest", "--processes=1"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, **pipes) as other:
        here = {seed: simulate(virtual_postgres, seed).digest for seed in reversed(seeds)}
        there, errors = other.communicate()
    assert there.splitlines() == [f"{seed} {here[seed]}" for seed in seeds], errors
    assert len(set(here.values())) == len(seeds)


def test_a_seed_that_hangs_fails_with_its_number_and_the_place_and_the_next_one_runs(virtual_postgres):
    def spin(*_):
        signal.setitimer(signal.ITIMER_PROF, 0.01, 5)  # The seed's time is up at once.
        while True:
            pass

    with mock.patch.object(Scheduler, "_open", spin):
        outcome = simulate(virtual_postgres, 7, jobs=2, faults=0)
    assert str(outcome).startswith("Seed 7:")
    assert outcome.violations[0].startswith("P7: it hangs") and "in spin" in outcome.violations[0]
    assert not simulate(virtual_postgres, 7, jobs=2, faults=0).violations
