"""What a worker should have removed and still has: pods that do not end, and objects that a finalizer keeps."""

from datetime import datetime, timedelta

import structlog

from hub.api.conditions import Verdict
from hub.api.resources import PODS
from hub.api.text import one_line
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.caches.pod_tracker import key_of
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.lifecycle.transitions.pods import stopping_pods

log = structlog.get_logger()

_USUAL_REMOVAL = timedelta(seconds=10)
_NAMED = 5


def leftovers_on(session: WorkerSession, now: datetime) -> Verdict | None:
    """As a condition of its MultiKueueCluster."""
    found = [
        f"pod {pod.meta.key}, kept by the finalizer {', '.join(pod.meta.finalizers)}"
        for pod in session.pods.deleting()
        if not pod.can_run and pod.meta.finalizers and pod.deleted_at and pod.deleted_at + _USUAL_REMOVAL <= now
    ]
    for job in session.jobs.deleting():
        own = [name for name in job.meta.finalizers if name != stopping_pods.FOREGROUND]
        if own and session.is_leftover(job, now - _USUAL_REMOVAL):
            found.append(f"{job.kind.resource.kind} {job.meta.key}, kept by the finalizer {', '.join(own)}")
    more = f"; and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
    message = one_line(f"Ended and deleted, but still there: {'; '.join(sorted(found)[:_NAMED])}{more}")
    return Verdict(True, "KeptByFinalizer", message) if found else None


async def remove_given_up(session: WorkerSession, workload_cache: WorkloadCache, now: datetime) -> None:
    """A pod that no kubelet ends keeps its job, and so the name that the next attempt needs on this worker."""
    for job in session.jobs.deleting():
        workload = workload_cache.by_attempt(job.attempt or "")
        if workload and workload.live_attempt and workload.live_attempt.id == job.attempt:
            continue
        for pod in stopping_pods.stuck_pods(session.pods.report(key_of(job)), now):
            if pod.grace_seconds == 0:
                continue  # It was forced already, and a finalizer keeps it.
            log.info("force-deleting a pod", worker=session.name, pod=str(pod.meta.key), node=pod.node)
            try:
                await session.cluster.delete(PODS, pod.meta, grace_seconds=0)
            except ClusterError as error:
                log.warning("a pod was not deleted", worker=session.name, pod=str(pod.meta.key), error=str(error))
