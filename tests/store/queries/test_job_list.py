"""Paging through the history, and the one exit code of a job with many containers."""

from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from hub.api.selectors import parse_selector
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, State
from hub.lifecycle.objects.containers import containers_of
from hub.lifecycle.transitions import moves
from hub.store.queries.job_list import outcomes, pages
from hub.store.queries.job_list.filters import JobFilter
from hub.store.queries.rows import Scope
from hub.store.rollups import containers
from hub.store.rollups.containers import Kept
from tests.store.rollups.test_accounts import ran, store, submitted
from tests.support.objects.values import NOW


def pod(name, code, second, reason="Error", *, deleted=None, sidecar=None):
    def status(name, code, second):
        ended = {"exitCode": code, "reason": reason, "finishedAt": (NOW + timedelta(seconds=second)).isoformat()}
        return [{"name": name, "state": {"terminated": ended}}]

    deletion = {"deletionTimestamp": (NOW + timedelta(seconds=deleted)).isoformat()} if deleted else {}
    sidecars = [{"name": "a", "restartPolicy": "Always"}] if sidecar else []
    return {
        "metadata": {"name": name, **deletion},
        "spec": {"containers": [{"name": "main"}], "initContainers": sidecars},
        "status": {"containerStatuses": status("main", code, second), "initContainerStatuses": status("a", sidecar, 0)},
    }


EXIT_CODES = {
    "the first of a chain reaction": ([pod("a", 1, 12), pod("b", 5, 10), pod("c", 0, 1)], 5),
    "the last retry, since earlier failures were survived": ([pod("a", 2, 10), pod("b", 3, 100)], 3),
    "not one that the teardown ended, however late": ([pod("a", 1, 600, deleted=11), pod("b", 4, 10)], 4),
    "out of memory, of those in one second": ([pod("a", 1, 10), pod("b", 137, 10, "OOMKilled")], 137),
    "not a sidecar": ([pod("a", 6, 10, sidecar=2)], 6),
    "a kill, if there is nothing else": ([pod("a", 143, 12, deleted=11)], 143),
    "none if no container failed": ([pod("a", 0, 10)], None),
}


async def test_a_job_has_the_exit_code_of_the_container_whose_failure_ended_it(database):
    found = {}
    for number, (case, (pods, _)) in enumerate(EXIT_CODES.items()):
        *history, running = ran(submitted(f"job-{number}"), "worker", 0)
        await store(database, *history, running, moves.end(running, State.FAILED, Cause(Reason.FAILED, ""), NOW))
        async with database.transaction() as transaction:
            kept = [Kept(container, None, "") for each in pods for container in containers_of(each)]
            await containers.keep(transaction, running.attempt.id, kept, 0)
            found[case] = (await outcomes.of_workload(transaction, running.id))["exitCode"]
    assert found == {case: code for case, (_, code) in EXIT_CODES.items()}

    async with database.transaction() as transaction:
        await transaction.execute(sa.text("UPDATE hub.workloads SET ended_at = now()"))
        assert not (await outcomes.of_workload(transaction, running.id))["settled"]


async def test_a_new_leader_finds_the_failures_on_the_manager_whose_containers_were_not_kept(database):
    attempts = {}
    for name, worker in (("missed", MANAGER), ("kept", MANAGER), ("elsewhere", "worker")):
        *history, running = ran(submitted(name), worker, 0)
        await store(database, *history, running, moves.end(running, State.FAILED, Cause(Reason.FAILED, ""), NOW))
        attempts[name] = running.attempt.id
    async with database.transaction() as transaction:
        kept = [Kept(container, None, "") for container in containers_of(pod("a", 1, 10))]
        await containers.keep(transaction, attempts["kept"], kept, 0)
        found = await containers.recent_failures_without_any(transaction, MANAGER)
    assert [each.id for each in found] == [attempts["missed"]]


async def test_pages_miss_and_repeat_nothing_however_far_back_the_matches_are(database, monkeypatch):
    monkeypatch.setattr(pages, "_RECENT_FOR_EACH_ROW", 1)
    # They all have one second and one place in it, and every third has not ended.
    jobs = [submitted(f"job-{n}", labels={"old": "yes"}) for n in range(7)]
    jobs += [replace(submitted(f"new-{n}"), submitted_at=NOW + timedelta(seconds=n + 1)) for n in range(4)]
    for number, job in enumerate(jobs):
        await store(database, *ran(job, "worker", 0, 1 if number % 3 else None))
    ids = [job.id for job in sorted(jobs, key=lambda job: (job.submitted_at, job.arrival, job.id), reverse=True)]

    for wanted, expected in (
        (JobFilter(Scope("ns")), ids),
        (JobFilter(Scope(None), selector=parse_selector("old=yes")), ids[4:]),
        (JobFilter(Scope(None), words=("NEW-",)), ids[:4]),
        (JobFilter(Scope("ns", ("RayJob",))), []),
        (JobFilter(Scope("other")), []),
    ):
        found, after = [], None
        async with database.transaction() as transaction:
            while page := await pages.newest(transaction, wanted, after, 2):
                found += [item["id"] for _, item in page]
                after = page[-1][0]
        assert found == expected, wanted
