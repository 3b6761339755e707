"""Storing samples of GPU use: each is added to its attempt's totals, and to a row of 5 minutes and of an hour."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.config import GpuUse
from hub.lifecycle.gpu_use.health import Health
from hub.lifecycle.gpu_use.totals import Hours, Sample, Totals, added
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.rollups.waits import start_of
from hub.store.schema.gpu_tables import gpu_samples, gpu_sampling, gpu_use

STEPS = (300, 3600)
_BATCH = 200
_TOTALS = [field.name for field in fields(Totals)]


class AttemptSample(NamedTuple):
    workload: Workload
    attempt: Attempt
    sample: Sample


def _adding_to_its_period() -> sa.Executable:
    statement, old = insert(gpu_samples), gpu_samples.c
    sums = {name: old[name] + statement.excluded[name] for name in Hours._fields}
    peak = sa.func.greatest(old.memory_gib, statement.excluded.memory_gib)
    return statement.on_conflict_do_update(index_elements=gpu_samples.primary_key, set_={**sums, "memory_gib": peak})


async def add_samples(transaction: Transaction, samples: Sequence[AttemptSample], settings: GpuUse) -> None:
    """The totals are locked in order, so that a former leader that still samples counts no time twice."""
    ordered = sorted(samples, key=lambda each: each.attempt.id)
    for start in range(0, len(ordered), _BATCH):
        await _add(transaction, ordered[start : start + _BATCH], settings)


async def _add(transaction: Transaction, samples: Sequence[AttemptSample], settings: GpuUse) -> None:
    key = gpu_use.c.attempt_id
    query = sa.select(key, *gpu_use.c[*_TOTALS]).where(key.in_([each.attempt.id for each in samples]))
    before = {row[0]: Totals(*row[1:]) for row in await transaction.execute(query.order_by(key).with_for_update())}
    all_totals, periods = [], []
    for workload, attempt, sample in samples:
        if (result := added(before.get(attempt.id), sample, settings)) is None:
            continue
        totals, hours = result
        owner = {"workload_id": workload.id, "namespace": workload.key.namespace, "job_kind": workload.job_kind}
        values = {name: getattr(totals, name) for name in _TOTALS}
        all_totals.append({"attempt_id": attempt.id, "worker": attempt.worker, **owner, **values})
        for step in STEPS:
            period = {"attempt_id": attempt.id, "step_seconds": step, "at": start_of(step, sample.at)}
            periods.append({**period, **hours._asdict(), "memory_gib": sample.memory_gib})
    if all_totals:
        await transaction.execute(upsert(gpu_use), all_totals)
        await transaction.execute(_adding_to_its_period(), periods)


async def save_health(
    transaction: Transaction, worker: str, address: str | None, health: Health, now: datetime, settings: GpuUse
) -> None:
    """It expires, since the worker can lose its address while no hub is there to notice."""
    old = gpu_sampling.c
    is_unchanged = (old.worker == worker) & (old.reason == health.reason.value)
    since = await transaction.scalar(sa.select(old.since).where(is_unchanged)) or now
    times = {"since": since, "checked_at": now, "expires_at": now + settings.longest_gap + settings.timeout}
    row = {"worker": worker, "address": address, **health._asdict(), "reason": health.reason.value, **times}
    await transaction.execute(upsert(gpu_sampling), row)


async def forget_worker(transaction: Transaction, worker: str) -> None:
    await transaction.execute(sa.delete(gpu_sampling).where(gpu_sampling.c.worker == worker))
