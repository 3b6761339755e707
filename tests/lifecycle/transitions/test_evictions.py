from dataclasses import replace

import pytest

from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.records import AssignedPodSet, Reservation
from hub.lifecycle.transitions.evictions import reason_to_stop
from hub.lifecycle.transitions.moves import reserve
from hub.lifecycle.transitions.observation import Observation, Route
from tests.support.objects import values


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_topology_that_an_earlier_release_did_not_store_is_no_edit(is_edited):
    job, reservation = values.job(), Reservation("r", "cq", (AssignedPodSet("main", 1, ()),), values.NOW, "check")
    shown = replace(values.workload_object(), pod_sets=() if is_edited else job.pod_sets())
    stored = reserve(values.record(), reservation, ())
    measured = (replace(stored.demand.pod_sets[0], topology=TopologyRequest("rack", True)),)
    seen = Observation(job, shown, replace(stored.demand, pod_sets=measured), Route("cq"))
    assert (reason_to_stop(stored, seen, values.NOW) is not None) == is_edited
