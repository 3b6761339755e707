import pytest

from hub.api.quantity import UNIT
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.never_fits import never_fits
from tests.support.objects.queues import cq, policy, quota


def pods(count, fewest=None, name="main", resource="cpu"):
    each = ((resource, UNIT),)
    return PodSet(name, count, each, each, min_count=fewest)


@pytest.mark.parametrize(
    ("queues", "pod_sets", "why"),
    [
        ([cq("a", 4)], [pods(4)], None),
        ([cq("a", 4)], [pods(5)], "(5 > 4)"),
        ([cq("a", 4)], [pods(5, fewest=4)], None),
        ([cq("a", 4)], [pods(1, resource="gpu")], "resource gpu unavailable"),
        ([cq("a", 4, within="LowerPriority"), cq("b", 4)], [pods(8)], None),
        ([cq("a", quota(4, borrow=1)), cq("b", 4)], [pods(6)], "(6 > 5)"),
        ([cq("a", {"f": 4, "g": 4})], [pods(5)], "flavor g"),
        ([cq("a", {"f": 4, "g": 4})], [pods(4), pods(4, name="other")], None),
        ([cq("a", 4)], [pods(3), pods(2, name="other")], "(5 > 4)"),
    ],
)
def test_U_11_a_job_never_fits_only_if_an_idle_cohort_would_not_hold_it(queues, pod_sets, why):
    resolved = policy(queues)
    found = never_fits(resolved, Forest(resolved), "a", pod_sets)
    assert why in found if why else found is None
