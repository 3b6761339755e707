"""A Backfill queue and a queue's time limits, before real schedulers."""

from datetime import timedelta
from itertools import count

import pytest

from hub.api import keys
from hub.api.resources import CLUSTER_QUEUES, JOBS
from hub.jobs.pods.constraints import HOSTNAME
from tests.support.actors.kube import refusal
from tests.support.fleets.gpu_fleet import ours
from tests.support.fleets.hub_process import HubProcess
from tests.support.waiting import eventually

SHORT = timedelta(seconds=4)


@pytest.fixture
def replica(fleet, team, tmp_path):
    process = HubProcess(fleet.sandbox, tmp_path, replica=True)
    yield process
    process.stop()
    assert "Traceback" not in process.all_output()


def annotate(fleet, queue, **settings):
    fleet.manager.patch(CLUSTER_QUEUES, queue, {"metadata": {"annotations": ours(**settings)}})


def test_a_large_job_starts_at_its_reserved_time_amid_small_ones_and_across_a_change_of_leader(
    fleet, team, admin, replica
):
    def assigned_at(job):
        return next((row["assigned_at"] for row in team.rows("attempts", job, "assigned_at")), None)

    def feed_until(condition):
        """A small job always waits, so the nodes would never be free all at once."""

        def feed():
            if not small or assigned_at(small[-1]):
                small.append(f"small-{next(numbers)}")
                admin.submit(small[-1], 2, "sleep 2", labels={keys.MAX_EXECUTION_TIME: str(SHORT.seconds)})
            return condition()

        return eventually(feed)

    small, numbers = [], count()
    *whole, spare = (admin.node("worker1", gpus, {HOSTNAME: host}) for host, gpus in (("a", 4), ("b", 4), ("c", 1)))
    annotate(fleet, team.queue(workers=["worker1"]), queueing="Backfill")
    replica.start(until="standing by")
    admin.run("holder", 2, labels={keys.MAX_EXECUTION_TIME: "25"})
    admin.submit("large", 4, parallelism=2, activeDeadlineSeconds=600)
    reserved = eventually(lambda: team.row("large").get("reserved_start"))
    assert reserved == assigned_at("holder") + timedelta(seconds=25)
    admin.run("long-0", activeDeadlineSeconds=600)
    admin.submit("long-1", activeDeadlineSeconds=600)
    admin.waits("long-1", "a start in ClusterQueue")
    feed_until(lambda: small and assigned_at(small[0]))

    fleet.hub.stop()
    eventually(lambda: replica.logged("ready for work"))
    fleet.hub.start(until="standing by")
    assert team.row("large")["reserved_start"] in (reserved, None)
    started = feed_until(lambda: assigned_at("large"))

    admin.running("large")
    assert (admin.nodes_of("large"), admin.nodes_of("long-0"), assigned_at("long-1")) == (whole, [spare], None)
    passed = list(filter(None, map(assigned_at, small)))
    assert passed and max(passed) + SHORT <= reserved <= started


def test_a_queue_gives_its_default_time_limit_and_keeps_out_a_job_above_its_maximum(fleet, team, admin):
    admin.node("worker1", 4)
    queue = team.queue()
    admin.run("earlier")
    with refusal(403, "'2-00:00:00' is not a duration"):
        annotate(fleet, queue, max_time_limit="2-00:00:00")
    with refusal(403, "'backfill' must be Backfill"):
        annotate(fleet, queue, queueing="backfill")
    annotate(fleet, queue, default_time_limit="2s", max_time_limit="1h")
    admin.submit("too-long", activeDeadlineSeconds=7200)
    admin.waits("too-long", "7200 s is longer than the 3600 s")
    admin.submit("unlimited")
    eventually(lambda: team.attempts("unlimited") == [("worker1", "evicted")])
    assert "the time limit of 2 s that it has in its queue" in team.reaches("unlimited", "suspended")["message"]

    fleet.manager.patch(JOBS, "too-long", {"spec": {"activeDeadlineSeconds": 3600}}, team.name)
    admin.running("too-long")
    assert team.attempts("earlier") == [("worker1", None)]
