from unittest.mock import MagicMock

from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Reservation
from hub.lifecycle.transitions.moves import admit
from hub.scheduling.nodes.free_capacity import Gating
from tests.support.objects import manifests, values


def test_a_job_that_was_started_outside_any_topology_frees_its_nodes():
    nodes = WorkerNodes(MagicMock(), MagicMock(), lambda _: False, {}, lambda _: None, counts_room=True)
    nodes.gating = Gating.ALWAYS
    nodes.inventory.replace(None, values.node(cpu=1))
    pod = {"metadata": {"name": "p", "namespace": "ns"}} | manifests.pod_template(
        requests={"cpu": "1"}, nodeName="node"
    )
    owner = manifests.controlled_by(manifests.as_stored(manifests.job("train")))
    nodes.pods.wrote(manifests.as_stored(pod, ownerReferences=[owner]))
    old = admit(values.record(), Reservation("r", "cq", (AssignedPodSet("main", 1, ()),), values.NOW), MANAGER, "a")
    room = nodes.room({}, (), {old.key: old}.get, lambda attempt: None)
    assert [bool(room.without(gone).fit([values.pods(cpu=1)])) for gone in ([], [old.key])] == [False, True]
