import time
from contextlib import ExitStack

import pytest

from hub.sandbox.layout import LinkMode, Shape
from tests.faults import checker
from tests.faults.chaos import Chaos
from tests.faults.injection import QUEUING_PODS
from tests.faults.submitter import Planned
from tests.support.fleets import queued_pods, sabotage
from tests.support.fleets.fleet import Fleet
from tests.support.waiting import eventually

SHORT_RUN = "140,14,1"


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    with ExitStack() as stack:
        if request.config.getoption("--chaos"):
            made = stack.enter_context(Fleet.started(Shape(workers=2, hub=False, hub_workers=1), tmp_path_factory))
        else:
            made = request.getfixturevalue("mixed_fleet")
        yield stack.enter_context(queued_pods.switched_on(made, QUEUING_PODS))


@pytest.fixture
def team(request, fleet):
    # A long run has a fleet of its own, and more Jobs than one request can delete.
    with fleet.default_hub(), fleet.team(clean_up=not request.config.getoption("--chaos")) as made:
        yield made


def test_with_a_safeguard_switched_off_the_checker_finds_double_runs(fleet, team, tmp_path):
    with Chaos(fleet, team, tmp_path, 1, sabotage.give_up_workers_at_once) as chaos:
        chaos.submitter.submit([Planned("train", checker.Submission("contested", 8, 0, "Wait", False), 6)])
        (run,) = eventually(lambda: checker.read_runs(fleet.sandbox, team.name))
        chaos.injector.break_link(run.worker, LinkMode.CUT, 3)
        found = checker.violations(chaos.settle())
    assert [violation.partition(":")[0] for violation in found] == ["double run", "quota overrun"]


def test_the_promises_hold_under_chaos(fleet, team, tmp_path, request):
    jobs, faults, seed = map(int, (request.config.getoption("--chaos") or SHORT_RUN).split(","))
    began = time.monotonic()
    with Chaos(fleet, team, tmp_path, seed) as chaos:
        chaos.run(jobs, faults)
        history = chaos.settle()
    print(f"\n{chaos.summary(time.monotonic() - began)}")
    assert checker.violations(history) == []
    assert (len(history.results), chaos.injector.done.total()) == (jobs, faults)
    assert {job.way for job in history.submitted.values()} == set(checker.Way)
    assert fleet.sql("SELECT * FROM report.audits") == []
    assert not any("Traceback" in replica.all_output() for replica in chaos.injector.replicas)
