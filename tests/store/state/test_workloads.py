import uuid
from dataclasses import replace
from itertools import pairwise

import pytest
import sqlalchemy as sa

from hub.errors import DatabaseError
from hub.jobs.pods.constraints import PodSetInfo, Toleration
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import SUCCESSORS, Ended
from hub.lifecycle.model.records import (
    AssignedPodSet,
    Charge,
    Eviction,
    Outcome,
    PlacementFailure,
    Reservation,
    Search,
    State,
)
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.moves import admit
from hub.store.state import workloads
from hub.store.state.history import reopen_finished
from tests.support.objects.values import NOW, pods, record

HUGE = 10**40 + 1


def new(name="train", **fields):
    spec = {"nodeSelector": {"gpu": "a100"}, "tolerations": [{"operator": "Exists"}]}
    return record(name, pods(memory="1e37", spec=spec), id=str(uuid.uuid4()), **fields)


def admitted(workload, worker):
    pod_set_info = PodSetInfo((("gpu", "a100"),), (Toleration("spot", "Exists"),))
    assignments = (AssignedPodSet("main", 1, (Charge("a100", "memory", HUGE),), pod_set_info),)
    return admit(workload, Reservation(str(uuid.uuid4()), "cq", assignments, NOW, "check"), worker, str(uuid.uuid4()))


async def save(database, *history):
    async with database.transaction() as transaction:
        await workloads.save(transaction, [WorkloadChange(old, new, NOW) for old, new in pairwise((None, *history))])


async def query(database, text):
    async with database.transaction() as transaction:
        result = await transaction.execute(sa.text(text))
        return [tuple(row) for row in result] if result.returns_rows else None


async def test_two_attempts_in_one_batch_load_back_whole(database):
    pending = new(labels={"team": "vision"}, submitter="researcher")
    first = admitted(pending, "w1")
    cause = Cause(Reason.PLACEMENT_FAILED, "no")
    stopping = moves.evict(first, Eviction(Outcome.REFUSED, cause), NOW)
    again = moves.wait(
        moves.free_quota(stopping, stopping.eviction, NOW),
        State.PENDING,
        cause,
        failed_placements=(PlacementFailure("w1", 1, "no", NOW),),
    )
    second = admitted(again, "w2")
    await save(database, pending, first, stopping, again, second)

    assert [workload async for workload in workloads.load_open(database)] == [second]
    attempts = await query(database, "SELECT number, cluster, outcome FROM report.attempts ORDER BY 1")
    assert attempts == [(1, "w1", "refused"), (2, "w2", None)]
    history = await query(database, "SELECT state, cluster FROM report.transitions ORDER BY id")
    assert history == [("pending", None), ("admitted", "w1"), ("stopping", "w1"), ("pending", "w1"), ("admitted", "w2")]


async def test_F_23_amounts_sum_exactly_in_postgres(database):
    for name in ("a", "b"):
        await save(database, pending := new(name), admitted(pending, "w1"))
    total = "SELECT sum((assignments #>> '{0,charges,0,amount}')::numeric) FROM hub.reservations"
    assert await query(database, total) == [(2 * HUGE,)]


async def test_hostile_text_is_stored_as_text(database):
    text = "'); DROP TABLE hub.workloads; -- %s :name \\u0000 \0"
    await save(
        database, new(cause=Cause(Reason("Odd"), text), phase=Ended(State.FAILED, NOW, final_status={"message": text}))
    )
    (loaded,) = [workload async for workload in workloads.load_open(database)]
    assert loaded.cause.message == loaded.final_status["message"] == text.replace("\0", "\ufffd")


@pytest.mark.parametrize(
    "statement", ["UPDATE hub.transitions SET state = 'x'", "DELETE FROM hub.transitions", "TRUNCATE hub.transitions"]
)
async def test_the_history_cannot_be_rewritten(database, statement):
    await save(database, new())
    with pytest.raises(DatabaseError, match="append-only"):
        await query(database, statement)


async def test_history_goes_only_with_its_workload(database):
    await save(database, new())
    await query(database, "DELETE FROM hub.workloads")
    assert await query(database, "SELECT count(*) FROM hub.transitions") == [(0,)]


def through_every_phase():
    waiting = new()
    reservation = admitted(waiting, "w1").reservation
    reserved = moves.reserve(waiting, replace(reservation, admitted_at=None), ["provisioning"])
    searching = moves.with_search(
        moves.begin_search(reserved, reserved.reservation, NOW), Search(NOW, tentative_worker="w1")
    )
    without_job = moves.admit(searching, reservation, None, "")
    placed = moves.admit(without_job, reservation, "w1", str(uuid.uuid4()))
    running = moves.release(placed, placed.attempt, NOW)
    cause = Cause(Reason.deactivated_due_to("AnotherController"), "It said so")
    stopping = moves.evict(running, Eviction(Outcome.EVICTED, cause), NOW)
    requeuing = moves.free_quota(stopping, stopping.eviction, NOW)
    ended = moves.end(requeuing, State.FAILED, Cause(Reason.FAILED, "no"), NOW, final_status={"failed": 1})
    return [waiting, reserved, searching, without_job, placed, running, stopping, requeuing, ended]


async def test_every_phase_loads_back_as_it_was_saved(database):
    history = through_every_phase()
    assert {type(each.phase) for each in history} == set(SUCCESSORS)
    for old, saved in pairwise((None, *history)):
        async with database.transaction() as transaction:
            await workloads.save(transaction, [WorkloadChange(old, saved, NOW)])
        assert [workload async for workload in workloads.load_open(database)] == [saved]


async def test_json_keeps_the_field_names_that_released_hubs_read(database):
    await save(database, *through_every_phase()[:3])
    assert await query(database, "SELECT search ->> 'aim' FROM hub.workloads") == [("w1",)]
    selector = "SELECT assignments #>> '{0,steering,node_labels,0,1}' FROM hub.reservations"
    assert await query(database, selector) == [("a100",)]


async def test_a_running_job_whose_reservation_was_deleted_by_hand_does_not_queue_again(database):
    await save(database, *through_every_phase()[:6])
    await query(database, "UPDATE hub.reservations SET released_at = now()")
    (loaded,) = [workload async for workload in workloads.load_open(database)]
    assert (loaded.state, loaded.live_attempt.worker) == (State.RUNNING, "w1")


async def test_a_finished_workload_that_is_reopened_is_loaded_by_itself(database):
    waiting, finished = new("waiting"), new("finished", source_uid="restored")
    ended = replace(finished, phase=Ended(State.SUCCEEDED, NOW, final_status={"succeeded": 1}))
    await save(database, waiting)
    await save(database, finished, moves.close(ended, ended.phase))
    async with database.transaction() as transaction:
        reopened = await reopen_finished(transaction, [waiting.source_uid, "restored"])
    assert [(each.id, each.phase) async for each in workloads.load_open(database, reopened)] == [
        (ended.id, ended.phase)
    ]
