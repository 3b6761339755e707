"""Saving and loading workload records, with their reservations, attempts and history."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from hub import clock
from hub.api.extensions.subscriptions import Subscription
from hub.api.resources import Key
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.references import ObjectRef
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import (
    Admitted,
    AdmittedWithoutJob,
    Ended,
    Phase,
    Requeuing,
    Reserved,
    Running,
    Searching,
    Stopping,
    Waiting,
)
from hub.lifecycle.model.records import (
    ENDED,
    WAITING,
    AssignedPodSet,
    Attempt,
    Demand,
    Eviction,
    PlacementFailure,
    PriorityClass,
    Reservation,
    ReservedStart,
    Search,
    State,
    Timing,
)
from hub.lifecycle.model.usage import requests_of
from hub.lifecycle.model.verdict import VERDICT
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.pacing import Pace
from hub.store.db.batches import Rows, Write, write_all
from hub.store.db.database import Database, Transaction
from hub.store.schema.tables import attempts, reservations, transitions, workloads
from hub.store.state import milestones

Row = dict[str, Any]

_POD_SETS = TypeAdapter(tuple[PodSet, ...])
_ASSIGNMENTS = TypeAdapter(tuple[AssignedPodSet, ...])
_FAILED_PLACEMENTS = TypeAdapter(tuple[PlacementFailure, ...])
_EVICTION: TypeAdapter[Eviction | None] = TypeAdapter(Eviction | None)
_SEARCH: TypeAdapter[Search | None] = TypeAdapter(Search | None)
_RESERVED_START: TypeAdapter[ReservedStart | None] = TypeAdapter(ReservedStart | None)
_CLASS: TypeAdapter[PriorityClass | None] = TypeAdapter(PriorityClass | None)
_SUBSCRIPTION: TypeAdapter[Subscription | None] = TypeAdapter(Subscription | None)
_AFFINITY = TypeAdapter(ClusterAffinity)
_TIMING = TypeAdapter(Timing)
_ATTEMPT = TypeAdapter(Attempt)

_ENCODED: dict[str, TypeAdapter[Any]] = {
    "pod_sets": _POD_SETS,
    "priority_class": _CLASS,
    "wishes": _AFFINITY,
    "needs": TypeAdapter(tuple[ObjectRef, ...]),
    "timing": _TIMING,
    "stop": _EVICTION,
    "search": _SEARCH,
    "reserved_start": _RESERVED_START,
    "setbacks": _FAILED_PLACEMENTS,
    "verdict": VERDICT,
    "subscription": _SUBSCRIPTION,
}
_PLAIN_COLUMNS = (
    "id",
    "source_uid",
    "job_kind",
    "job_name",
    "submitter",
    "submitted_at",
    "queued_at",
    "arrival",
    "labels",
    "cluster_queue",
)
_PAGE_SIZE = 2000
_ENCODING_SECONDS = 0.02
# It is in an index, where a longer one could fail the whole batch.
_LONGEST_SUBMITTER = 256

_WRITES = (
    Write.upserting(workloads),
    Write.upserting(reservations),
    Write.upserting(attempts, ["requests", *(f.name for f in fields(Attempt) if f.name != "id")], without=["settled"]),
    Write.inserting(transitions, without=["id"]),
)


@dataclass
class _Statement:
    """Rows keep the order of the changes, so the unique indexes see an end before the next start."""

    began: float = field(default_factory=clock.monotonic)
    workloads: list[Row] = field(default_factory=list)
    reservations: dict[str, Row] = field(default_factory=dict)
    attempts: dict[str, Row] = field(default_factory=dict)
    changes: list[WorkloadChange] = field(default_factory=list)

    def add(self, change: WorkloadChange) -> None:
        old, new, at = change
        self.changes.append(change)
        held_before = old.reservation if old else None
        if held_before and held_before != new.reservation:
            self.reservations[held_before.id] = _reservation_row(new, held_before, at)
        if new.reservation and new.reservation != held_before:
            self.reservations[new.reservation.id] = _reservation_row(new, new.reservation, None)
        is_recharged = new.live_attempt and new.reservation != held_before
        if new.attempt and (is_recharged or new.attempt != (old.attempt if old else None)):
            # Once it has ended, the record may show another size or queue.
            ran = new if new.live_attempt else old or new
            row = {"workload_id": new.id, "requests": requests_of(ran), "charged_queue": ran.demand.local_queue}
            self.attempts[new.attempt.id] = row | {f.name: getattr(new.attempt, f.name) for f in fields(Attempt)}

    def rows(self) -> dict[Write, Rows]:
        batches = (
            self.workloads,
            list(self.reservations.values()),
            list(self.attempts.values()),
            [_transition_row(change) for change in self.changes if change.is_transition],
        )
        return dict(zip(_WRITES, batches, strict=True)) | milestones.rows(self.changes)


async def save(
    transaction: Transaction, changes: Sequence[WorkloadChange], beside: Mapping[Write, Rows] | None = None
) -> None:
    """In one statement, unless the records are so large that encoding them all would hold up the event loop."""
    unwritten = {change.new.id: change.new for change in changes}
    statement = _Statement()
    for change in changes:
        if latest := unwritten.pop(change.new.id, None):
            statement.workloads.append(_workload_row(latest))
        statement.add(change)
        if clock.monotonic() > statement.began + _ENCODING_SECONDS:
            await write_all(transaction, statement.rows())
            statement = _Statement()
    await write_all(transaction, {**statement.rows(), **(beside or {})})


async def load_open(database: Database, ids: Collection[str] | None = None) -> AsyncIterator[Workload]:
    """Every workload that is not closed, or only those with `ids`. Call it as leader, when nobody else writes."""
    attempt = (
        sa.select(sa.func.to_jsonb(attempts.table_valued()))
        .where(attempts.c.workload_id == workloads.c.id)
        .order_by(attempts.c.number.desc())
        .limit(1)
    )
    reservation = sa.select(sa.func.to_jsonb(reservations.table_valued())).where(
        reservations.c.workload_id == workloads.c.id, reservations.c.released_at.is_(None)
    )
    query = (
        sa.select(*(sa.cast(c, sa.Text).label(c.name) if c.name in _ENCODED else c for c in workloads.c))
        .add_columns(attempt.label("attempt"), reservation.label("reservation"))
        .where(~workloads.c.closed)
        .order_by(workloads.c.namespace, workloads.c.name)
        .limit(_PAGE_SIZE)
    )
    if ids is not None:
        query = query.where(workloads.c.id == sa.any_(sa.literal(list(ids), sa.ARRAY(workloads.c.id.type))))
    # Most waiting workloads have the same values, and so can share them.
    after, decoded, pace = Key("", ""), lru_cache(maxsize=1024)(_decoded), Pace()
    while True:
        async with database.transaction() as transaction:
            page = query.where(sa.tuple_(workloads.c.namespace, workloads.c.name) > after)
            rows = (await transaction.execute(page)).mappings().all()
        if not rows:
            return
        for row in rows:
            yield _workload(row, decoded)
            await pace.keep()
        after = Key(rows[-1]["namespace"], rows[-1]["name"])


def says(row: sa.RowMapping, workload: Workload, reservation: Reservation) -> bool:
    """Whether a row of `reservations` charges what the record holds."""
    expected = _reservation_row(workload, reservation, None)
    try:
        charged = [(a.charges, a.reclaimed) for a in _ASSIGNMENTS.validate_python(row["assignments"])]
    except ValidationError:
        return False
    same = all(row[column] == expected[column] for column in ("workload_id", "cluster_queue"))
    return same and charged == [(a.charges, a.reclaimed) for a in reservation.assignments]


def _workload_row(workload: Workload) -> Row:
    demand = workload.demand
    return {name: getattr(workload, name) for name in _PLAIN_COLUMNS} | {
        "namespace": workload.key.namespace,
        "name": workload.key.name,
        "evictions": workload.evictions,
        "final_status": workload.final_status,
        "ended_at": workload.ended_at,
        "closed": workload.closed,
        "submitter": workload.submitter and workload.submitter[:_LONGEST_SUBMITTER],
        "local_queue": demand.local_queue,
        "priority": demand.priority,
        "lowered_from": demand.lowered_from,
        "subscription": demand.subscription and _SUBSCRIPTION.dump_python(demand.subscription, mode="json"),
        "priority_class": _CLASS.dump_python(demand.priority_class),
        "pod_sets": _POD_SETS.dump_python(demand.pod_sets, mode="json"),
        "max_seconds": demand.max_seconds,
        "deadline_seconds": demand.deadline_seconds,
        "queue_seconds": demand.queue_seconds,
        "reserved_start": _RESERVED_START.dump_python(workload.reserved_start, mode="json"),
        "wishes": _AFFINITY.dump_python(demand.affinity, mode="json", exclude_defaults=True),
        "needs": demand.references,
        "timing": _TIMING.dump_python(workload.timing, mode="json"),
        "state": workload.state.value,
        "reason": workload.cause.reason,
        "message": workload.cause.message,
        "stop": _EVICTION.dump_python(workload.eviction, mode="json"),
        "search": _SEARCH.dump_python(workload.search, mode="json", by_alias=True),
        "setbacks": _FAILED_PLACEMENTS.dump_python(workload.failed_placements, mode="json"),
        "verdict": workload.verdict and VERDICT.dump_python(workload.verdict, mode="json"),
    }


def _decoded(column: str, text: str | None) -> Any:
    return _ENCODED[column].validate_json(text or "null")


def _workload(row: sa.RowMapping, decoded: Callable[[str, str | None], Any]) -> Workload:
    value = {column: decoded(column, row[column]) for column in _ENCODED}
    attempt: Attempt | None = row["attempt"] and _ATTEMPT.validate_python(row["attempt"])
    return Workload(
        **{name: row[name] for name in _PLAIN_COLUMNS},
        timing=value["timing"],
        verdict=value["verdict"],
        failed_placements=value["setbacks"],
        key=Key(row["namespace"], row["name"]),
        demand=Demand(
            row["local_queue"],
            value["pod_sets"],
            row["priority"],
            value["priority_class"],
            row["max_seconds"],
            value["wishes"],
            value["needs"],
            row["deadline_seconds"],
            row["queue_seconds"],
            lowered_from=row["lowered_from"],
            subscription=value["subscription"],
        ),
        phase=_phase(row, attempt if attempt and not attempt.ended_at else None, value),
        cause=Cause(Reason(row["reason"]), row["message"]),
        ended_attempt=attempt if attempt and attempt.ended_at else None,
        evictions={Reason(reason): count for reason, count in row["evictions"].items()},
    )


def _phase(row: sa.RowMapping, attempt: Attempt | None, decoded: Row) -> Phase:
    """`attempt` is the live one."""
    state, search, eviction = State(row["state"]), decoded["search"], decoded["stop"]
    if state in ENDED:
        return Ended(state, row["ended_at"], eviction, row["final_status"], row["closed"])
    if state in WAITING:
        # The previous release leaves this column as it finds it.
        return Waiting(state, eviction, decoded["reserved_start"] if state is State.PENDING else None)
    if row["reservation"]:
        reservation = _reservation(row["reservation"])
    elif attempt:
        # Someone has tampered with the tables. The job may be running all the same, so it must not queue again.
        since = attempt.assigned_at
        reservation = Reservation(attempt.reservation_id, row["cluster_queue"], (), since, admitted_at=since)
    else:
        return Requeuing(eviction) if eviction else Waiting()
    if state is State.STOPPING and eviction:
        return Stopping(reservation, attempt, eviction)
    if attempt:
        return Admitted(reservation, attempt) if state is State.ADMITTED else Running(reservation, attempt)
    if search:
        return Searching(reservation, search)
    return Reserved(reservation) if state is State.RESERVED else AdmittedWithoutJob(reservation)


def _reservation_row(workload: Workload, reservation: Reservation, released_at: datetime | None) -> Row:
    return {
        "id": reservation.id,
        "workload_id": workload.id,
        "cluster_queue": reservation.cluster_queue,
        "admission_check": reservation.check,
        "assignments": _ASSIGNMENTS.dump_python(reservation.assignments, mode="json", by_alias=True),
        "reserved_at": reservation.reserved_at,
        "admitted_at": reservation.admitted_at,
        "released_at": released_at,
    }


def _reservation(row: Row) -> Reservation:
    return Reservation(
        row["id"],
        row["cluster_queue"],
        _ASSIGNMENTS.validate_python(row["assignments"]),
        datetime.fromisoformat(row["reserved_at"]),
        row["admission_check"],
        row["admitted_at"] and datetime.fromisoformat(row["admitted_at"]),
    )


def _transition_row(change: WorkloadChange) -> Row:
    old, new, at = change
    attempt = new.live_attempt or (old.live_attempt if old else None)
    return {
        "workload_id": new.id,
        "at": at,
        "state": new.state.value,
        "reason": new.cause.reason,
        "message": new.cause.message,
        "attempt_id": attempt.id if attempt else None,
    }
