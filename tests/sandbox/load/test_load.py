from collections import Counter

import pytest
from typer.testing import CliRunner

from hub.api.extensions.annotations import BUDGET, ON_BUDGET_SPENT, PRICES
from hub.api.extensions.budgets import BudgetAction
from hub.cli.sandbox import app
from hub.errors import SandboxError
from hub.jobs.admission.key_warnings import key_warnings
from hub.jobs.registry import DEFAULT_KINDS
from hub.sandbox.layout import Shape
from hub.sandbox.load import budgets, objects
from hub.sandbox.load.plan import GPU, WAVE_SECONDS, Capacity, demand, next_job
from hub.sandbox.simulated_nodes.scripts import Script, lacks_image

DEFAULT = Capacity.of(Shape())


def _jobs(capacity=DEFAULT, seed=1):
    return [next_job(seed, number, capacity) for number in range(500)]


def test_the_seed_decides_the_jobs():
    assert _jobs() == _jobs() != _jobs(seed=2)
    assert len({job.name for job in _jobs()}) == 500


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (Shape(), Capacity(total=14, largest_worker=8, lender="worker2", offered=6)),
        (Shape(workers=1, nodes=1), Capacity(total=3, largest_worker=3, lender="worker1", offered=3)),
        (Shape(workers=1, nodes=4, hub_workers=2), Capacity(total=44, largest_worker=16, lender="worker1", offered=12)),
    ],
)
def test_quotas_and_jobs_suit_the_fleet(shape, expected):
    assert Capacity.of(shape) == expected
    assert sum(expected.quotas().values()) == expected.total
    assert max(job.pods * job.gpus for job in _jobs(expected)) == expected.largest_worker


@pytest.mark.parametrize("shape", [Shape(), Shape(workers=1, nodes=1), Shape(workers=20, nodes=50)])
def test_no_budget_can_hold_a_job_back(shape):
    capacity = Capacity.of(shape)
    declared = [each["metadata"].get("annotations", {}) for _, each in objects.manager_objects(capacity, "ns")]
    found = [(budget, ON_BUDGET_SPENT.of(each)) for each in declared for budget in BUDGET.of(each) or ()]
    assert len(found) == 4 and GPU in PRICES.of(budgets.FLAVOR_PRICES)
    for budget, action in found:
        is_out_of_reach = budget.measure == GPU and budget.amount > capacity.total * 24 * 31
        assert is_out_of_reach or action in (BudgetAction.WARN, BudgetAction.LOWER_PRIORITY)


def test_its_jobs_have_no_key_that_the_hub_warns_of():
    assert key_warnings(DEFAULT_KINDS.get("Job"), objects.job(_jobs()[0])) == []


def test_demand_swells_and_ebbs_around_the_capacity():
    wave = [demand(DEFAULT, second) / DEFAULT.total for second in range(WAVE_SECONDS)]
    assert 0.5 < min(wave) < 1 < max(wave) < 3


def test_every_job_ends_and_a_few_fail_in_each_way():
    endings = Counter()
    for job in _jobs():
        spec = objects.job(job)["spec"]
        [container] = spec["template"]["spec"]["containers"]
        script = Script.of(container)
        assert 15 <= script.seconds <= 180
        assert ("activeDeadlineSeconds" in spec) == lacks_image(container)
        endings["no image" if lacks_image(container) else script.status] += 1
    assert endings.keys() == {0, 1, 137, "no image"}
    assert endings[0] > 400


@pytest.mark.parametrize(
    ("option", "lacking"), [("--no-hub", "the hub"), ("--workers=0", "a worker"), ("--nodes=0", "nodes")]
)
def test_a_load_that_could_not_run_is_refused(tmp_path, option, lacking):
    with pytest.raises(SandboxError, match=f"--load needs {lacking}"):
        CliRunner().invoke(app, ["up", "--load", option, f"--dir={tmp_path}"], catch_exceptions=False)
    assert not list(tmp_path.iterdir())
