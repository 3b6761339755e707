"""The rarer cases of budgets' trouble. test_budgets_shown.py has the usual ones on a real hub."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from hub.api import keys
from hub.config import Config
from hub.scheduling.config.policy import Check
from hub.server.reports.fleet.budgets import BudgetScope
from hub.server.reports.fleet.trouble.budget_mistakes import charged_as, has_a_price, may_be_requested
from hub.server.reports.fleet.trouble.budgets import of_budgets
from hub.server.reports.fleet.trouble.entries import Visible
from hub.store.queries.rows import Scope
from tests.support.objects.queues import cq, policy

POLICY = policy([cq("a", 2)])
QUEUE = replace(POLICY.cluster_queues["a"], checks=(Check("fleet", keys.MULTIKUEUE, True, "", ("near",)),))
MIG = "nvidia.com/mig-1g.5gb"


@pytest.mark.parametrize(
    ("price", "counts"),
    [
        (("f", None, "cpu"), True),
        (("g", None, "cpu"), False),
        ((None, "near", "cpu"), True),
        ((None, "near", "memory"), False),
        ((None, "far", "cpu"), False),
    ],
)
def test_only_prices_of_the_queues_own_flavors_workers_and_resources_count(price, counts):
    assert has_a_price(QUEUE, {price}, Config()) is counts


@pytest.mark.parametrize(
    "rules",
    [
        {"excludeResourcePrefixes": ["nvidia.com/mig"]},
        {"transformations": [{"input": MIG, "strategy": "Replace", "outputs": {"cpu": 1}}]},
        {"quotaCheckStrategy": "IgnoreUndeclared"},
    ],
)
def test_a_resource_that_needs_no_quota_is_not_taken_for_a_typo(rules):
    assert may_be_requested(MIG, QUEUE, Config.model_validate({"resources": rules}))
    assert not may_be_requested(MIG, QUEUE, Config())


def test_claimed_devices_go_by_their_class_and_not_by_their_quota():
    mapping = {"name": "cpu", "deviceClassNames": ["gpu.nvidia.com"]}
    config = Config.model_validate({"resources": {"deviceClassMappings": [mapping]}})
    claimed = "deviceclass.resource.kubernetes.io/gpu.nvidia.com"
    assert (charged_as("cpu", config), charged_as("cpu", Config())) == ({claimed}, set())
    assert may_be_requested(claimed, QUEUE, config) and has_a_price(QUEUE, {("f", None, claimed)}, config)


class NoQueues:
    policy, config, cluster_queues, local_queues, flavors = POLICY, Config(), (), (), ()


async def test_P7_one_teams_budgets_do_not_hide_anothers_and_namesakes_keep_their_own_jobs():
    def spent(namespace, queue):
        where = {"namespace": namespace, "queue": queue, "measure": "cpu"}
        return where | {"state": "spent", "action": "Hold", "message": f"{queue} is spent"}

    budgets = [*(spent("greedy", f"q{n}") for n in range(50)), spent("modest", "q0")]
    held = [
        {"namespace": namespace, "message": "q0 is spent", "onManager": 1, "inBacklog": more}
        for namespace, more in (("greedy", 6), ("modest", 0))
    ]
    everything = BudgetScope(None, None, sees_flavors=True)
    visible = Visible({"budgets": budgets}, Scope(None), everything, held, NoQueues(), datetime.now(UTC))
    first, *others, more, last = await of_budgets(None, visible)
    assert (len(others), more["subject"], last["subject"]) == (9, "40 more", "LocalQueue modest/q0")
    assert first["message"].endswith("back 7 workloads") and last["message"].endswith("back 1 workload")
