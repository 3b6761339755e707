"""Finds out when a worker does not let a job make its pods. Only its Events say so.

They are read only for a job that has been short of pods for a while, so a job that starts normally costs no call.
The wait also lets a refusal pass that the next try mends, such as a conflict on a ResourceQuota.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

import structlog

from hub import clock
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.caches.pod_tracker import key_of
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs.job import Job
from hub.kube.jobs.pods import Descent, Refusal, refusals_in
from hub.lifecycle.model.records import State
from hub.lifecycle.transitions.pods.starting_pods import expected_pods

log = structlog.get_logger()

_QUIET = timedelta(seconds=12)


async def look_for_refusals(session: WorkerSession, workload_cache: WorkloadCache) -> None:
    by_namespace: dict[str, list[Job]] = defaultdict(list)
    for job in _short_of_pods(session, workload_cache):
        by_namespace[job.meta.namespace].append(job)
    for namespace, jobs in by_namespace.items():
        try:
            refusals = await refusals_in(session.cluster, namespace)
            for job in jobs:
                await _judge(session, job, refusals)
        except ClusterError as error:
            log.warning("Events were not read", worker=session.name, namespace=namespace, error=str(error))


def _short_of_pods(session: WorkerSession, workload_cache: WorkloadCache) -> Iterator[Job]:
    quiet_since = clock.now() - _QUIET
    for workload in workload_cache.live_on(session.name):
        attempt = workload.live_attempt
        if workload.state is not State.RUNNING or workload.timing.pods_ready or not (attempt and attempt.started_at):
            continue
        job, pods = session.job_of(workload), session.pod_report(workload)
        if not (job and pods) or job.suspended or max(pods.quiet_since, attempt.started_at) > quiet_since:
            continue
        # A JobSet with exclusive placement has its followers refused until their leader has a node.
        if len(pods.live) < expected_pods(workload) and all(pod.node for pod in pods.live):
            yield job


async def _judge(session: WorkerSession, job: Job, refusals: list[Refusal]) -> None:
    """A refusal from before a pod was made or scheduled has been overcome."""
    key, descent = key_of(job), Descent(session.cluster, job.meta.key, job.meta.uid, session.kinds)
    ours = [refusal for refusal in refusals if await descent.includes(refusal.subject)]
    progress = max((pod.scheduled_at or pod.meta.created_at for pod in session.pods.pods(key)), default=None)
    latest = max(ours, key=lambda refusal: refusal.at, default=None)
    session.pods.refused(key, latest.message if latest and (progress is None or latest.at > progress) else None)
