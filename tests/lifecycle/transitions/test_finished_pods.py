"""A workload that queues again needs no quota for pods that will not run again."""

from dataclasses import replace

import pytest

from hub.api import keys
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, Eviction, Outcome
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.decisions import Admission, records_after
from hub.scheduling.scheduler import Scheduler
from tests.support.objects import values
from tests.support.objects.queues import cq, policy
from tests.support.objects.shown_workload import ShownWorkload
from tests.support.objects.values import NOW

PREEMPTED = Eviction(Outcome.PREEMPTED, Cause(Reason.IN_CLUSTER_QUEUE, ""), by="cq")


def preempted_with_three_of_four_done(managed_by=None, *, has_job=True):
    job = values.job({"succeeded": 3}, suspend=True, parallelism=4, completions=4, managedBy=managed_by)
    shown = ShownWorkload(job if has_job else None)
    shown.status = {} if has_job else {"reclaimablePods": [{"name": "main", "count": 3}]}
    shown.record = replace(shown.record, demand=values.record("train", values.pods(4, cpu=1)).demand)
    shown.record = moves.evict(shown.admit(MANAGER if has_job else None).record, PREEMPTED, NOW)
    return shown.settle()


def admitted_in(cpus, workload):
    cache = SchedulerCache(AdmissionFairSharing())
    cache.replace(None, workload)
    (decision,) = Scheduler(policy([cq("cq", cpus)]), cache).cycle({}.__getitem__, NOW)
    return isinstance(decision, Admission) and next(records_after(decision, lambda key: workload, lambda: "id", NOW))


@pytest.mark.parametrize("has_job", [True, False])
def test_it_is_admitted_again_for_what_is_left_and_keeps_its_size(has_job):
    shown = preempted_with_three_of_four_done(has_job=has_job)
    assert shown.status["reclaimablePods"] == [{"name": "main", "count": 3}]
    reservation = admitted_in(1, shown.record).reservation
    assert (reservation.held(), reservation.grants()["main"][0]) == ({("f", "cpu"): 1000}, 4)


def test_a_job_for_workers_starts_from_the_beginning_and_needs_all_its_quota():
    shown = preempted_with_three_of_four_done(keys.MULTIKUEUE)
    assert ("reclaimablePods" in shown.status, admitted_in(3, shown.record)) == (False, False)
