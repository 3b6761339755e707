import uuid
from dataclasses import replace
from itertools import pairwise

import pytest
import sqlalchemy as sa

from hub.errors import DatabaseError
from hub.jobs.pods.constraints import PodSetInfo, Toleration
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.records import AssignedPodSet, Charge, Eviction, Outcome, PlacementFailure, Reservation, State
from hub.lifecycle.transitions.state_machine import admit
from hub.store.state import workloads
from hub.store.state.workloads import WorkloadChange
from tests.support.values import NOW, pods, record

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
    cause = Cause("PlacementFailed", "no")
    stopping = first.moved(State.STOPPING, cause, eviction=Eviction(Outcome.REFUSED, cause))
    ended = replace(first.attempt, ended_at=NOW, outcome=Outcome.REFUSED)
    again = stopping.moved(
        State.PENDING, cause, attempt=ended, reservation=None, failed_placements=(PlacementFailure("w1", 1, "no", NOW),)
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
    await save(database, new(cause=Cause("Odd", text), final_status={"message": text}))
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
