"""Runs jobs again, with the user's own rights.

A job of a submission goes back into the backlog as part of it, and the user creates any other on the manager. Either
way the manifest stays with the hub until the history is pruned, so a command that breaks off loses nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hub.api.model import Json
from hub.api.resources import Key
from hub.cli.backlog.checks import dry_run
from hub.cli.backlog.files import fingerprint
from hub.cli.backlog.part_sender import PartSender, require_stored
from hub.cli.changes.selection import Selection
from hub.cli.reader import explained
from hub.cli.rerun.names import CALLS_AT_ONCE, TAKEN, with_free_names
from hub.cli.rerun.plan import EndedJob, ended_jobs, manifest_of
from hub.cli.rerun.result import Rerun
from hub.cli.user_writes import create_job
from hub.errors import ClusterError, ConflictError, first_of
from hub.kube.client import Cluster

# The hub puts that many in the places of their earlier runs in one transaction.
_JOBS_AT_ONCE = 100_000
_MOST_ITEMS = 1000
_MOST_BYTES = 4 * 2**20


async def rerun(manager: Cluster, namespace: str, selection: Selection, *, failed: bool = False) -> Rerun:
    result = Rerun()
    try:
        with explained():
            by_submission = defaultdict(list)
            for job in await ended_jobs(manager, namespace, selection, result, failed=failed):
                by_submission[job.first_submission_id].append(job)
            rerunner = _Rerunner(manager, namespace, result)
            await rerunner.create_all(by_submission.pop(None, []))
            for jobs in by_submission.values():
                for first in range(0, len(jobs), _JOBS_AT_ONCE):
                    await rerunner.submit(jobs[first : first + _JOBS_AT_ONCE])
    except ClusterError as error:
        so_far = f". {result.summary.rstrip('.')} before that" if result.jobs else ""
        advice = "" if error.refused or error.status == 401 else ". Nothing is lost: run the same command again"
        raise ClusterError(f"{error}{so_far}{advice}", error.status) from None
    return result


class _Rerunner:
    def __init__(self, manager: Cluster, namespace: str, result: Rerun) -> None:
        self._manager = manager
        self._namespace = namespace
        self._result = result

    async def create_all(self, jobs: Sequence[EndedJob]) -> None:
        left = iter(jobs)

        async def work() -> None:
            for job in left:
                await self._create(job)

        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(CALLS_AT_ONCE):
                    tasks.create_task(work())
        except ExceptionGroup as errors:
            raise first_of(errors) from None

    async def _create(self, job: EndedJob) -> None:
        manifest = await manifest_of(self._manager, self._namespace, job)
        try:
            await self._try_out(job, manifest)
            if await with_free_names(self._manager, self._namespace, [job], self._result):
                await create_job(self._manager, job.resource, Key(self._namespace, job.name), manifest)
                self._result.jobs += 1
        except ConflictError:
            self._result.skip(TAKEN, [job.name])
        except ClusterError as error:
            if not error.refused:
                raise
            self._result.skip(f"the manager refuses: {error}", [job.name])

    async def submit(self, jobs: Sequence[EndedJob]) -> None:
        """They are of one submission, and go whole or not at all."""
        manifest = await manifest_of(self._manager, self._namespace, jobs[0])
        try:
            self._result.warn(await self._try_out(jobs[0], manifest))
        except ClusterError as error:
            if not error.refused:
                raise
            self._result.skip(f"the manager refuses {jobs[0].name}: {error}", [job.name for job in jobs])
            return
        if jobs := await with_free_names(self._manager, self._namespace, jobs, self._result):
            await self._send(jobs)

    async def _try_out(self, job: EndedJob, manifest: Json) -> str | None:
        """Before the finished job is deleted. The manager notices that the name is taken only after all else."""
        with suppress(ConflictError):
            return await dry_run(self._manager, job.resource, manifest)
        return None

    async def _send(self, jobs: Sequence[EndedJob]) -> None:
        sender, stored = await self._begin(jobs)
        for first, part in _parts(jobs, stored):
            is_last = first + len(part) == len(jobs)
            status = await sender.send(first, replaces=[job.id for job in part], last=is_last)
            if rejected := status.get("rejected"):
                why = f"{jobs[rejected['number']].name}: {rejected['message']}"
                self._result.skip(why, [job.name for job in jobs])
                return
            require_stored(status, first + len(part), is_last=is_last)
            self._result.warn(*status["warnings"])
        self._result.jobs += len(jobs)

    async def _begin(self, jobs: Sequence[EndedJob]) -> tuple[PartSender, int]:
        """With how many jobs an earlier try has stored. A complete one was cancelled, since they are still to do."""
        name, first_id, digest = jobs[0].submission or "", jobs[0].first_submission_id, ""
        while True:
            digest = fingerprint((), digest, *(job.id for job in jobs))
            sender = PartSender(self._manager, name, self._namespace, digest, first_id)
            if not (status := await sender.progress())["complete"]:
                return sender, status["received"]


def _parts(jobs: Sequence[EndedJob], first: int) -> Iterator[tuple[int, Sequence[EndedJob]]]:
    """Each with the number of its first job. The last may be empty."""
    size = 0
    for number in range(first, len(jobs)):
        if number - first == _MOST_ITEMS or size > _MOST_BYTES:
            yield first, jobs[first:number]
            first, size = number, 0
        size += jobs[number].size
    yield first, jobs[first:]
