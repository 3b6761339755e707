"""Stamps what Kueue has started: on the manager before the first term, and on each worker as it connects."""

import structlog
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from hub.api import keys
from hub.api.meta import Meta, key_of
from hub.api.resources import ADMISSION_CHECKS, WORKLOADS, Key, Resource
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError, RivalError
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.transitions import kueue_adoption
from hub.lifecycle.transitions.kueue_adoption import UNSTAMPED, Unfinished, attempt_id

log = structlog.get_logger()


async def unfinished(manager: Cluster, kinds: JobKinds) -> list[Unfinished]:
    listed = (WorkloadObject.of(manifest, kinds) async for manifest in manager.each(WORKLOADS))
    objects = [seen async for seen in listed if not (seen.result or seen.meta.deleting)]
    owners, jobs = {seen.job_uid for seen in objects}, dict[str | None, Job]()
    for kind in filter(None, map(kinds.get, {seen.job_kind for seen in objects})):
        # A Pod that Kueue has queued lacks what the hub gives a Pod as it is created, so none is adopted.
        if kind is not POD and await manager.serves(kind.resource):
            async for manifest in manager.each(kind.resource):
                if (uid := manifest["metadata"]["uid"]) in owners:
                    jobs[uid] = Job.of(kind, manifest)
    found = (Unfinished(seen, jobs.get(seen.job_uid)) for seen in objects)
    return [each for each in found if not (each.job and (each.job.result or each.job.meta.deleting))]


async def require_none_started(manager: Cluster, kinds: JobKinds) -> None:
    if started := [each.seen.meta.key for each in await unfinished(manager, kinds) if each.place]:
        raise RivalError(
            f"Kueue has started {len(started)} of the manager's workloads, such as {started[0]}, and the hub would "
            "start them again. Set adoptFromKueue: true; see docs/from-kueue.md"
        )


async def stamp_on_manager(manager: Cluster, kinds: JobKinds) -> None:
    """Safe to repeat, and to do from several replicas at once."""
    started = [each for each in await unfinished(manager, kinds) if each.place]
    if hindered := next((each for each in started if each.hindrance), None):
        raise RivalError(f"cannot adopt {hindered.seen.meta.key}: {hindered.hindrance}. Delete its job to go on")
    checks = await manager.listed(ADMISSION_CHECKS)
    ours = {key_of(check).name for check in checks if check.get("spec", {}).get("controllerName") == keys.MULTIKUEUE}
    for each in started:
        try:
            await _stamp(manager, each, ours)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            raise RivalError(f"cannot adopt {each.seen.meta.key}: {error}. Mend that, or delete its job") from None
    if started:
        log.info("adopting what Kueue has started", workloads=len(started))


async def _stamp(manager: Cluster, each: Unfinished, multikueue_checks: set[str]) -> None:
    seen, place = each.seen, each.place
    assert place
    attempt = attempt_id(place, seen.meta.key)
    # First, since it is the stamp on the Workload that ends the repeating.
    try:
        await _stamp_job(manager, each, attempt)
    except ClusterError as error:
        if place == MANAGER or not error.refused:
            raise
        log.warning("cannot stamp what Kueue made", name=str(seen.meta.key), error=str(error))
    if place != MANAGER:
        status = kueue_adoption.stamped_status(seen, multikueue_checks, attempt)
        await manager.replace_status(WORKLOADS, seen.meta, status)


@retry(retry=retry_if_exception_type(ConflictError), stop=stop_after_attempt(5), reraise=True)
async def _stamp_job(manager: Cluster, each: Unfinished, attempt: str) -> None:
    """As it is now: on a job that has been suspended meanwhile, the stamp would mean "on hold"."""
    assert each.job
    kind, listed = each.job.kind, each.job.meta
    found = await manager.get(kind.resource, listed.key)
    job = Job.of(kind, found) if found else None
    if job and job.meta.uid == listed.uid and not job.suspended and job.running_attempt == each.job.running_attempt:
        await manager.patch(kind.resource, job.meta, kueue_adoption.job_stamp(job, each.seen, attempt))


async def stamp_on_worker(session: WorkerSession, manager_jobs: ManagerJobs) -> None:
    """Where the hub may not, as under Kueue's own role for jobs, the session goes on reading them as stamped."""
    found: list[tuple[Resource, Meta, Key | None]] = [(WORKLOADS, c.meta, c.meta.key) for c in session.workloads]
    found += [(job.kind.resource, job.meta, job.prebuilt_key) for job in session.jobs]
    for resource, meta, key in found:
        seen = manager_jobs.objects.get(key) if key and UNSTAMPED in meta.annotations else None
        is_here = seen and (seen.worker, seen.attempt) == (session.name, meta.labels[keys.ATTEMPT])
        if is_here and session.access.may("patch", resource):
            is_job = resource is not WORKLOADS
            stamp = kueue_adoption.remote_stamp(meta.labels[keys.ATTEMPT], is_job=is_job)
            try:
                served = resource if is_job else session.workloads.resource
                await session.cluster.patch(served, meta, stamp, if_unchanged=False)
            except ClusterError as error:
                log.warning("cannot stamp what Kueue made", worker=session.name, name=str(meta.key), error=str(error))
