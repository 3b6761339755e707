"""Which jobs a user's names mean, of those on the manager and in the backlog."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hub.api.aggregated.backlog import Why
from hub.controllers.backlog.changes.amendment import Amendment, AmendmentResult
from hub.jobs.job import Job
from hub.jobs.registry import JobKinds, means_a_workload
from hub.lifecycle.model.backlog import job_id
from hub.store.backlog.choosing import Named


class ResolvedNames(NamedTuple):
    names: list[str]
    """Those that mean something."""
    jobs: list[Job]
    rows: list[Named]


def resolve_names(
    amendment: Amendment,
    names: Iterable[str],
    kinds: JobKinds,
    jobs: Sequence[Job],
    rows: Iterable[Named],
    result: AmendmentResult,
) -> ResolvedNames:
    """A name that means no job, or jobs of several kinds, changes nothing and gets a remark."""
    jobs_by_name, rows_by_name = defaultdict(list), defaultdict(list)
    by_workload = {job.workload_key.name: [job] for job in jobs}
    for job in jobs:
        for name in {job.meta.name, *(each.name for each in job.objects)}:
            jobs_by_name[name].append(job)
    for row in rows:
        if amendment.chosen.workload_id in ("", job_id(row.group.submission_id, row.number)):
            rows_by_name[row.name].append(row)

    resolved_names = []
    resolved_jobs: dict[str, Job] = {}
    resolved_rows: dict[Named, None] = {}
    for said in names:
        kind, _, name = said.lower().rpartition("/")
        there = [job for job in jobs_by_name[name] if not kind or kinds.is_called(job.kind.name, kind)]
        waiting = [row for row in rows_by_name[name] if not kind or kinds.is_called(row.group.job_kind, kind)]
        if means_a_workload(kind):
            there = by_workload.get(name, [])
        unfinished = [job for job in there if not job.result]
        rivals = sorted({*(job.kind.name for job in unfinished), *(row.group.job_kind for row in waiting)})
        if not (there or waiting):
            result.remark(Why.NOT_FOUND, detail=said)
        elif len(rivals) > 1 and not amendment.chosen.job:
            result.remark(Why.AMBIGUOUS, names=(name,), detail=" or ".join(f"{each}/{name}" for each in rivals))
        else:
            resolved_names.append(said)
            resolved_jobs |= {job.meta.uid: job for job in (unfinished if rivals else there)}
            resolved_rows |= dict.fromkeys(waiting)
    return ResolvedNames(resolved_names, list(resolved_jobs.values()), list(resolved_rows))
