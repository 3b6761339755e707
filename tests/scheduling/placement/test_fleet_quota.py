from fractions import Fraction

from hub.jobs.pods.constraints import PodSetInfo, Taint
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.config.policy import ClusterQueue, Flavor, Group, Quota
from hub.scheduling.placement import fleet_quota
from hub.scheduling.placement.worker_queues import RemoteQueue
from tests.support.objects.values import GPU, node

H100, OTHER = ("h100", GPU), ("other", GPU)
FLAVORS = (Flavor("h100", pod_set_info=PodSetInfo((("gpu", "h100"),))), Flavor("other"))
QUEUE = ClusterQueue("cq", groups=(Group((GPU,), FLAVORS),), quotas={H100: Quota(0), OTHER: Quota(0)})


def test_a_node_counts_for_the_first_flavor_that_it_matches_and_the_control_plane_for_none():
    control_plane = node(gpu=1, taints=(Taint("node-role.kubernetes.io/control-plane", "", "NoSchedule"),))
    nodes = [(node(labels={"gpu": "h100"}, gpu=8), 2), (node(gpu=4), 1), (control_plane, 1)]
    assert fleet_quota.on_nodes(QUEUE, nodes) == {H100: 16_000, OTHER: 4000}


def test_a_queued_worker_counts_with_its_quota_and_an_unknown_flavor_as_the_first():
    quotas = {OTHER: Quota(2000), ("theirs", GPU): Quota(3000), ("theirs", "cpu"): Quota(9000)}
    remote = RemoteQueue("cq", None, True, False, quotas, {})
    assert fleet_quota.in_queues(QUEUE, [remote]) == {H100: 3000, OTHER: 2000}


def test_flavors_use_up_an_offer_in_their_order_and_a_share_is_of_whole_devices():
    usable = fleet_quota.within_offer(QUEUE, {H100: 8000, OTHER: 8000}, WorkerLimits(offered={GPU: 11_000}))
    assert fleet_quota.share_of(QUEUE, usable, Fraction(1, 2)) == {H100: 4000, OTHER: 1000}
