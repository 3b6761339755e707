"""Reads what the caches show of a workload's latest attempt, on its worker or on the manager."""

from dataclasses import replace

from hub.controllers.cycle.reports import AttemptReports
from hub.controllers.pods.elastic_gates import ElasticGates
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.slices import Slices
from hub.lifecycle.transitions.observation import Reachability, Remote


class AttemptObserver(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._elastic_gates = context.use(ElasticGates)
        self._reports = context.use(AttemptReports)
        self._recovery = context.recovery

    def remote_of(self, workload: Workload) -> Remote:
        remote, attempt = self._as_cached(workload), workload.live_attempt
        if attempt and (last_seen_at := self._recovery.last_seen.get(attempt.id)):
            job = self._manager_jobs.job_of(workload)
            if (job and job.running_attempt in (None, attempt.id)) if attempt.is_local else remote.job:
                del self._recovery.last_seen[attempt.id]
            else:
                remote = replace(remote, last_seen_at=last_seen_at)
        return replace(remote, is_forgotten=True) if attempt and attempt.id in self._reports.forgotten else remote

    def _as_cached(self, workload: Workload) -> Remote:
        attempt = workload.attempt
        if workload.state is State.RESERVED and workload.reservation:
            return Remote(refusal=self._reports.rejections.get(workload.reservation.id))
        if attempt and attempt.is_local:
            job = self._manager_jobs.job_of(workload)
            # A job that is not suspended may make a pod at any moment.
            pods = job.activity().pods + (not job.suspended) if job and workload.live_attempt else 0
            refusal, ungated = self._reports.rejections.get(attempt.id), self._elastic_gates.ungated(workload)
            return Remote(Reachability.CONNECTED, None, pods, refusal, ungated_pods=ungated)
        if attempt is None:
            return Remote()
        connector = self._connections.connector(attempt.worker)
        if connector is None or (session := connector.session) is None:
            return Remote(
                connector.reach if connector else Reachability.UNREACHABLE,
                outage=self._lost_workers.of(attempt.worker),
                why_unreachable=connector.state.reason if connector else "there is no such MultiKueueCluster",
                in_doubt=attempt.id in self._recovery.in_doubt,
            )
        if blindness := session.blind_to(workload.job_kind):
            return Remote(
                Reachability.UNREACHABLE, why_unreachable=blindness, in_doubt=attempt.id in self._recovery.in_doubt
            )
        job, report = session.job_of(workload), session.pod_report(workload)
        pods = session.pods_that_can_run(workload, report) + self._is_being_created(workload, session)
        # Jobs that an operator has made for it can make pods until they are gone too.
        pods += job is None and session.may_run(attempt.id)
        refusal = self._reports.rejections.get(attempt.id)
        slices = session.slices_of(workload) if session.queued else Slices()
        return Remote(
            connector.reach,
            job,
            pods,
            refusal,
            session.queued and attempt.queued,
            slices.current if job else slices.any_left,
            session.can_release(workload),
            report,
            successor=slices.successor,
        )

    def _is_being_created(self, workload: Workload, session: WorkerSession) -> bool:
        """In a form that starts it. The reconciler may begin that call until it is committed that the attempt stops."""
        committed = self._workload_cache.get(workload.key) if workload.state is State.STOPPING else None
        is_under_way = workload.attempt is not None and workload.attempt.id in session.starting
        return is_under_way or (committed is not None and committed.may_be_created)
