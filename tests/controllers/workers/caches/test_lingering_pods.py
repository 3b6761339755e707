from datetime import timedelta
from unittest import mock

from hub.api import keys
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Reservation, State
from hub.lifecycle.transitions import moves
from hub.scheduling.nodes.free_capacity import LINGERING
from tests.support.objects import manifests, values
from tests.support.objects.values import NOW


def test_pods_linger_from_their_attempts_end_for_a_quarter_of_an_hour_and_another_hubs_never_do():
    nodes = WorkerNodes(None, DirtySet(), lambda attempt: True, {}, lambda pod: None, counts_room=True)
    for version, attempt in enumerate(("ours", "theirs"), 1):
        metadata = {"name": attempt, "namespace": "ns", "labels": {keys.ATTEMPT: attempt}}
        pod = {"metadata": metadata, **manifests.pod_template(nodeName=f"{attempt}-node")}
        nodes.pods.wrote(manifests.as_stored(pod, uid=attempt, resourceVersion=str(version)))

    def lingering_on(records, minutes=0):
        with mock.patch("hub.clock.now", return_value=NOW + timedelta(minutes=minutes)):
            return list(nodes.room({}, (), lambda key: None, records.get).occupied_by(LINGERING))

    admitted = moves.admit(values.record(), Reservation("r", "cq", (), NOW), "worker", "ours")
    ended = moves.end(admitted, State.SUCCEEDED, Cause(Reason.SUCCEEDED, ""), NOW)
    assert lingering_on({"ours": admitted}) == []
    assert lingering_on({"ours": ended}) == lingering_on({}, minutes=14) == ["ours-node"]
    assert lingering_on({}, minutes=15) == []
