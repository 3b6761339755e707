from datetime import timedelta
from fractions import Fraction

import pytest

from hub.api import quantity
from hub.lifecycle.offers import lending
from hub.lifecycle.offers.offers import ForeignCluster, Offer, Stage, VirtualNode, node_name, stage
from hub.lifecycle.offers.worker_limits import WorkerLimits, with_offers
from tests.support.fleets.gpu_fleet import REPLICATED, ours
from tests.support.objects import manifests
from tests.support.objects.values import GPU, NOW

PAST = "2025-12-31T00:00:00Z"
HOUR = timedelta(hours=1)


def made(kind, status=None, metadata=(), **spec):
    manifest = {"metadata": {"name": "it", "namespace": "ns", "labels": REPLICATED}, "spec": spec, "status": status}
    return kind.of(manifests.as_stored(manifest, **dict(metadata)))


def offer(phase="Accepted", **fields):
    return made(Offer, {"phase": phase}, **fields)


def node(state):
    return made(VirtualNode, {"conditions": [{"type": "Node", "status": state}]})


def offering(hard, **fields):
    return offer(resourceQuota={"hard": hard}, **fields)


STAGES = {
    "OFFER_4": (offer("Refused", withdrawalTimestamp=PAST), None, Stage.NODE_DELETED),
    "OFFER_5": (offer(), None, Stage.NONE),
    "OFFER_6": (offer(metadata={"deletionTimestamp": PAST}), None, Stage.NODE_DELETED),
    "OFFER_7": (offer("Refused"), node("Running"), Stage.DRAINING_NODE),
    "OFFER_8": (offer(metadata={"deletionTimestamp": PAST}), node("Running"), Stage.DRAINING_NODE),
    "OFFER_9": (offer(withdrawalTimestamp=PAST), node("Running"), Stage.DRAINING_NODE),
    "OFFER_10": (offer(withdrawalTimestamp=PAST), None, Stage.NODE_DELETED),
    "expired": (offer(metadata={"annotations": ours(expires_at=PAST)}), node("Running"), Stage.DRAINING_NODE),
    "the node is going": (offer("Refused"), node("Deleting"), Stage.NODE_DELETED),
}


@pytest.mark.parametrize("case", STAGES)
def test_an_offer_that_has_ended_drains_until_its_node_is_deleted(case):
    given, its_node, expected = STAGES[case]
    assert stage(given, its_node, NOW) is expected


@pytest.mark.parametrize(
    ("spec", "name"),
    [({}, "liqo-east"), ({"nodeNamePrefix": "gpu"}, "gpu-east"), ({"nodeNamePrefix": "gpu", "nodeName": "n"}, "n")],
)
def test_the_name_of_a_virtual_node(spec, name):
    assert node_name(offer(**spec), made(ForeignCluster, clusterIdentity={"clusterName": "east"})) == name


def test_offers_add_up_and_limit_what_all_of_them_name_and_every_device():
    limits = with_offers(
        WorkerLimits(),
        [offering({GPU: 2, "cpu": 1, "memory": "1Gi"}), offering({f"requests.{GPU}": 3, "cpu": "500m"})],
        [],
        HOUR,
    )
    assert [limits.limit(r) for r in (GPU, "cpu", "memory", "amd.com/gpu")] == [5000, 1500, None, 0]
    assert WorkerLimits().limit(GPU) is None


def test_without_a_live_offer_nothing_may_be_used():
    limits = with_offers(WorkerLimits(), [], [], HOUR)
    assert (limits.closed, limits.exceeded({"cpu": 1})) == ("it has no accepted offer", {"cpu": 0})


def test_a_price_is_for_one_unit_or_one_gibibyte():
    limits = with_offers(WorkerLimits(), [offering({}, prices={GPU: "2.5", "memory": "10m"})], [], HOUR)
    assert limits.price(quantity.amounts({GPU: 2, "memory": "100Gi", "cpu": 4})) == pytest.approx(6)


@pytest.mark.parametrize(
    ("free", "percent", "offered", "raised"),
    [
        ({GPU: 8, "cpu": "1001m", "memory": "1Gi"}, 50, {GPU: 4, "cpu": "500m", "memory": "536M"}, []),
        ({GPU: 7}, 50, {GPU: 3}, []),
        ({GPU: 1}, 30, {GPU: 1}, [GPU]),
        ({GPU: 0}, 30, {GPU: 0}, []),
        ({GPU: 8, "cpu": -1}, 50, {GPU: 0, "cpu": 0}, []),
    ],
)
def test_a_share_rounds_down_but_never_turns_a_free_device_into_none(free, percent, offered, raised):
    assert lending.share_of(quantity.amounts(free), Fraction(percent, 100)) == (quantity.amounts(offered), raised)


@pytest.mark.parametrize(("new", "moved"), [({"cpu": 105}, False), ({"cpu": 94}, True), ({"cpu": 100, GPU: 0}, True)])
def test_an_offer_is_rewritten_when_a_resource_appears_or_moves_past_the_threshold(new, moved):
    assert lending.has_moved({"cpu": 100}, new, Fraction(5, 100)) is moved


def test_the_drain_timeout_is_that_of_the_offers_that_end_and_else_of_the_live_ones():
    brief, long = (offering({GPU: 1}, metadata={"annotations": ours(drain_timeout=t)}) for t in ("1m", "72h"))
    assert with_offers(WorkerLimits(), [brief], [long], HOUR).grace == 72 * HOUR
    assert with_offers(WorkerLimits(), [long, offering({GPU: 1})], [], HOUR).grace == HOUR
