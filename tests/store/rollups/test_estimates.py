"""What `report.workloads` shows of a start, and the run times that a forecast reads."""

import uuid
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import sqlalchemy as sa

from hub.api.resources import Key
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.records import Eviction, Nomination, Outcome, Reservation, ReservedStart, State
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions import moves
from hub.scheduling.estimates.estimate import Basis, Estimate
from hub.scheduling.estimates.run_times import likeness_of, submitter_of
from hub.store.rollups import estimates
from hub.store.state import workloads
from tests.support.objects.values import NOW, pods, record

HOUR = timedelta(hours=1)
IN_AN_HOUR = Estimate(Basis.TIME_LIMITS, NOW + HOUR)


def new_id():
    return str(uuid.uuid4())


def pending(name, *pod_sets, limits=(), **fields):
    workload = record(name, *pod_sets, id=new_id(), **fields)
    return replace(workload, demand=replace(workload.demand, **dict(limits)))


def reserved(name, hours, **fields):
    return moves.reserve_start(pending(name), ReservedStart(NOW + hours * HOUR, (), "w1", **fields))


def admitted(workload):
    return moves.admit(workload, Reservation(new_id(), "cq", (), NOW), "w1", new_id())


async def store(database, *history, old=None):
    async with database.transaction() as transaction:
        await workloads.save(transaction, [WorkloadChange(*pair, NOW) for pair in pairwise((old, *history))])


async def save(database, changed, unchanged=(), truncated=(), at=NOW):
    standing = [workload.id for workload in (*(workload for workload, _ in changed), *unchanged)]
    async with database.transaction() as transaction:
        await estimates.save(transaction, changed, standing, truncated, at)


async def shown(database, columns="estimate_basis, estimated_start, reserved_start, estimated_at"):
    async with database.transaction() as transaction:
        rows = await transaction.execute(sa.text(f"SELECT name, {columns} FROM report.workloads"))
        return {name: tuple(values) for name, *values in rows}


async def test_each_kind_of_wait_has_its_basis_and_a_reserved_start_bounds_the_estimate(database):
    searching = moves.reserve(pending("nominated"), Reservation(new_id(), "cq", (), NOW, "check"), ())
    asked = replace(searching.search, nominations=(Nomination(new_id(), "w1", NOW, False),))
    forecast = [
        (pending("estimated"), IN_AN_HOUR),
        (reserved("earlier", 2), IN_AN_HOUR),
        (reserved("bounded", 2), Estimate(Basis.HISTORY, NOW + 3 * HOUR)),
        (reserved("only-reserved", 2), Estimate(Basis.BACKLOG_AHEAD)),
        (reserved("open-ended", 2, is_open_ended=True), Estimate(Basis.NO_TIME_LIMIT)),
    ]
    others = [
        pending("far-back"),
        pending("just-come", queued_at=NOW + HOUR),
        pending("elsewhere", cluster_queue="other"),
        pending("held", state=State.SUSPENDED),
        moves.reserve(pending("checked"), Reservation(new_id(), "cq", (), NOW), ["approval"]),
        moves.with_search(searching, asked),
    ]
    for workload in (*(each for each, _ in forecast), *others):
        await store(database, workload)
    await save(database, forecast, truncated=["cq"])
    one, two = NOW + HOUR, NOW + 2 * HOUR
    assert await shown(database) == {
        "estimated": ("TimeLimits", one, None, NOW),
        "earlier": ("TimeLimits", one, two, NOW),
        "bounded": ("ReservedStart", two, two, NOW),
        "only-reserved": ("ReservedStart", two, two, NOW),
        "open-ended": ("NoTimeLimit", None, None, NOW),
        "far-back": ("TooFarBack", None, None, NOW),
        "just-come": ("NotYet", None, None, None),
        "elsewhere": ("NotYet", None, None, None),
        "held": ("NotQueued", None, None, None),
        "checked": ("HasQuota", None, None, None),
        "nominated": ("WorkerQueue", None, None, None),
    }
    words = await shown(database, "estimate_message, reserved_worker")
    assert all(message for message, _ in words.values())
    assert (words["earlier"], words["open-ended"][1]) == ((IN_AN_HOUR.message, "w1"), None)

    await save(database, [], unchanged=[forecast[0][0]], at=NOW + HOUR)
    later = await shown(database, "estimate_basis, estimated_at")
    assert [later[name] for name in ("estimated", "open-ended", "far-back")] == [
        ("TimeLimits", NOW),
        ("NotYet", None),
        ("NotYet", None),
    ]


async def test_an_estimate_is_not_shown_once_its_wait_is_over_and_the_limit_is_what_is_left(database):
    job = pending("job", limits={"max_seconds": 7200, "deadline_seconds": 5000})
    moved = pending("moved", limits={"queue_seconds": 60})
    for workload in (job, moved):
        await store(database, workload)
    await save(database, [(job, IN_AN_HOUR), (moved, IN_AN_HOUR)])
    columns = "estimate_basis, estimated_start, time_limit_seconds"
    await store(database, running := admitted(job), old=job)
    await store(database, replace(moved, cluster_queue="other"), old=moved)
    assert await shown(database, columns) == {"job": (None, None, 5000), "moved": ("NotYet", None, 60)}

    stopping = moves.evict(running, Eviction(Outcome.PREEMPTED, Cause(Reason.IN_CLUSTER_QUEUE, "")), NOW + HOUR)
    again = moves.wait(moves.free_quota(stopping, stopping.eviction, NOW + HOUR), State.PENDING, QUEUED)
    await store(database, again, old=running)
    assert (await shown(database, columns))["job"] == ("NotYet", None, again.time_limit) == ("NotYet", None, 3600)
    await save(database, [(again, IN_AN_HOUR)])
    assert (await shown(database, columns))["job"] == ("TimeLimits", NOW + HOUR, 3600)


async def test_the_run_times_are_those_of_one_submitters_finished_jobs_by_an_index(database):
    async def finish(name, hours, state=State.SUCCEEDED, **fields):
        running = admitted(pending(name, pods(2, gpu=4, cpu=1), pods(1, "head"), **({"submitter": user} | fields)))
        await store(database, running, moves.end(running, state, QUEUED, NOW + hours * HOUR))
        return running

    user = "\0" + "".join(new_id() for _ in range(200))
    like = await finish("succeeded", 1)
    await finish("failed", 2, State.FAILED)
    await finish("deleted", 3, State.DELETED)
    anonymous = await finish("anonymous", 4, submitter=None)
    await finish("elsewhere", 5, key=Key("other", "elsewhere"))
    async with database.transaction() as transaction:
        for workload, hours in ((like, (1, 2)), (anonymous, (4,))):
            found = await estimates.finished_jobs(transaction, submitter_of(workload))
            assert sorted(found) == [(likeness_of(workload), each * 3600) for each in hours]
        await transaction.execute(sa.text("SET LOCAL enable_sort = off"))
        plan = await transaction.scalars(sa.text(f"EXPLAIN {estimates._FINISHED}"), {"namespace": "ns", "name": ""})
        assert "workloads_finished_by_submitter" in " ".join(plan)
