from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation
from hub.lifecycle.transitions.moves import admit
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from tests.support.objects.values import NOW, record


def test_a_recount_reports_and_frees_what_no_record_holds():
    held = Reservation("r", "cq", (AssignedPodSet("main", 1, (Charge("f", "cpu", 2000),)),), NOW)
    real, phantom = (admit(record(name), held, "w1", name) for name in ("real", "phantom"))
    scheduler_cache = SchedulerCache(AdmissionFairSharing())
    for workload in (real, phantom):
        scheduler_cache.replace(None, workload)

    differences = [("cq", "cpu in flavor f was counted as 4, not 2"), ("cq", "ns/phantom was wrongly listed")]
    assert scheduler_cache.recount([real]) == differences
    assert (scheduler_cache.usage_by_queue.of(Key("", "cq")).usage, list(scheduler_cache.admitted["cq"])) == (
        {("f", "cpu"): 2000},
        [real.key],
    )
    assert scheduler_cache.recount([real]) == []
