"""Reads the caches into the values that the pure functions decide on."""

from functools import partial

from hub.api import keys
from hub.api.resources import Key
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.cycle.attempt_observer import AttemptObserver
from hub.controllers.dependencies.resolver import DependencyResolver
from hub.controllers.dispatch.deletion_brake import DeletionBrake, Suspect
from hub.controllers.dispatch.reference_checker import ReferenceChecker
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.abandoned_attempts import AbandonedAttempts
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.errors import InvalidObjectError
from hub.jobs.job import Job
from hub.jobs.kind import Activity
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.backlog import CreateExpectation
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import Ended, Running, Stopping
from hub.lifecycle.model.records import Demand, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.transitions import prebuilt
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.pods import pod_slots
from hub.lifecycle.workers.outage import OutageState
from hub.scheduling.budgets.enforcement import enforcement, with_lower_priority
from hub.scheduling.config.demand import outgrown_by
from hub.scheduling.config.demand_cache import DemandCache
from hub.scheduling.config.policy import Policy
from hub.scheduling.config.priority_limits import forbidden_priority
from hub.scheduling.config.routing import checks_of, drain_of, on_worker_lost, route, withdrawal_of
from hub.scheduling.config.time_limits import under_limits_of

_HELD = Cause(
    Reason.HELD_BY_BRAKE, "The job has vanished from the manager. If many have, they run on until `hub brake release`"
)
_DISREGARDED = Cause(
    Reason.MANAGED_BY_IGNORED,
    "Its operator on the manager ignores managedBy, so the job would also start there. "
    "Upgrade that operator, or leave only its CRDs on the manager, and create the job again",
)


class Observer(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._abandoned_attempts = context.use(AbandonedAttempts)
        self._brake = context.use(DeletionBrake)
        self._fleet_limits = context.use(FleetLimits)
        self._budgets = context.use(Budgets)
        self._reference_checker = context.use(ReferenceChecker)
        self._surcharges = context.use(Surcharges)
        self._attempts = context.use(AttemptObserver)
        self._expectations = context.use(Feeder).expectations
        self._dependencies = context.use(DependencyResolver)
        self._demands = DemandCache()

    def newcomer(self, key: Key) -> Job | WorkloadObject | None:
        """What needs a record under this key, given that there is none."""
        seen, job = self._manager_jobs.objects.get(key), self._manager_jobs.job(key)
        if job and job.prebuilt_key and not (seen and seen.job_uid == job.meta.uid and not seen.meta.deleting):
            job = None
        if job and not self._manager_jobs.is_queued(job, self._config_cache):
            return None
        if job and seen and seen.job_uid == job.meta.uid and seen.result and not seen.attempt:
            return None
        source = job or (seen if seen and seen.job_uid is None else None)
        if source is None or source.result or source.meta.deleting:
            return None
        if source.meta.uid in self._manager_jobs.results_erased:
            return None
        return None if job and self._expectations.is_unexpected(job) else source

    def expectation_of(self, source: Job | WorkloadObject) -> CreateExpectation | None:
        return self._expectations.of(source) if isinstance(source, Job) else None

    def frozen(self, workload: Workload) -> Cause | None:
        """Unknown is not gone: while its kind cannot be read, only the deletion of its Workload moves it."""
        why, seen = self._manager_jobs.blind_to(workload.job_kind), self._manager_jobs.objects.get(workload.key)
        if why is None or seen is None or seen.meta.deleting:
            return None
        message = f"The hub cannot read the manager's {workload.job_kind}, since {why}. It leaves the job as it is"
        return Cause(Reason.KIND_UNREADABLE, message)

    def joined(self, workload: Workload) -> Workload | None:
        if workload.job_kind:
            return None
        return prebuilt.joined(
            workload, self._manager_jobs.objects.get(workload.key), self._manager_jobs.job(workload.key)
        )

    def claimant(self, key: Key) -> Job | None:
        """The job that is to become the owner of a prebuilt Workload."""
        job = self._manager_jobs.job(key)
        if job is None or job.prebuilt_key is None or job.meta.deleting or job.result:
            return None
        return job if self._manager_jobs.is_queued(job, self._config_cache) else None

    def requested(self, workload: Workload) -> tuple[str, ...]:
        seen = self._manager_jobs.object_of(workload)
        return seen.nominated if seen else ()

    def unfinished_jobs(self) -> list[Key]:
        return [job.workload_key for job in self._manager_jobs.all_jobs() if job.result is None]

    def observe(self, workload: Workload, policy: Policy) -> Observation:
        job, seen = self._manager_jobs.job_of(workload), self._manager_jobs.object_of(workload)
        source, has_ended = job if workload.job_kind else seen, isinstance(workload.phase, Ended)
        if has_ended:
            self._demands.forget(workload.key)
        if (fault := (job and job.fault) or (seen and seen.fault)) and source and not source.meta.deleting:
            raise InvalidObjectError(f"its manifest cannot be read ({fault})")
        # Without its label a job is free to run on the manager, unless it was handed to the hub for good.
        withdrawn = job and not job.asks_for_a_queue(self._config_cache.config) and job.managed_by != keys.MULTIKUEUE
        is_prebuilt = bool(job and job.prebuilt_key)
        if source is None or source.meta.deleting or withdrawn or (is_prebuilt and (not seen or seen.meta.deleting)):
            limits = self._config_cache.config.multi_kueue
            remote, held = self._attempts.remote_of(workload), self._held(workload)
            on_lost = on_worker_lost(policy, workload, job, limits.on_worker_lost)
            return Observation(job, seen, None, remote=remote, held=held, on_lost=on_lost, limits=limits)
        if has_ended:  # No queue has a say in it any more.
            return Observation(job, seen, workload.demand, remote=self._attempts.remote_of(workload))
        namespace = workload.key.namespace
        rules = self._config_cache.request_rules(namespace)
        pods = job if isinstance(job, PodJob) else None
        # The Pods of a group that has started fail and are replaced, so they no longer say how large it is.
        has_started = pods and (pods.running_attempt or isinstance(workload.phase, Running | Stopping))
        as_admitted = bool(has_started and seen and seen.has_admission)
        priorities = self._config_cache.priorities
        demand, problem = self._demands.demand_of(job, seen, priorities, rules, as_admitted=as_admitted)
        entrance = Key(namespace, demand.local_queue)
        routed = route(policy, entrance, self._config_cache.namespace_labels(namespace), job)
        queue = policy.cluster_queues.get(routed.cluster_queue or "")
        demand, too_long = under_limits_of(queue, demand) if queue else (demand, None)
        disregard = self._disregard(job)
        obstacle = self._name_taken(workload) or disregard or problem or routed.obstacle or too_long
        obstacle = obstacle or self._outgrown(job, demand, rules) or self._insecure(workload, job)
        if not (obstacle or workload.live_attempt):
            obstacle = forbidden_priority(policy, entrance, job, demand, priorities)
        config = self._config_cache.config
        on_lost = on_worker_lost(policy, workload, job, config.multi_kueue.on_worker_lost)
        obstacle = obstacle or self._abandoned_attempts.obstacle(workload, on_lost)
        obstacle = obstacle or (pod_slots.obstacle(workload, pods, demand, rules) if pods else None)
        budgets = enforcement(self._budgets.ledger, workload, demand, routed.cluster_queue)
        obstacle = obstacle or budgets.hold
        demand = with_lower_priority(demand) if budgets.lowers_priority else demand
        checks = checks_of(policy, workload, with_multikueue=False) or ()
        attempt = workload.live_attempt
        withdrawal = withdrawal_of(policy, workload) or (None if workload.admitted_at else budgets.hold)
        by_queue = None if withdrawal else routed.drain or drain_of(policy, workload) or budgets.stop
        drain = disregard or by_queue or (self._fleet_limits.eviction(attempt.id) if attempt else None)
        drain = drain or (pod_slots.reason_to_stop(workload, pods, rules) if pods else None)
        lacks = (
            ()
            if attempt
            else (*self._reference_checker.obstacles(workload.key, demand.references), *self._blocked(workload))
        )
        surcharges = () if attempt else self._surcharges.expected(namespace, demand.pod_sets)
        routed = Route(routed.cluster_queue, obstacle, drain, checks, lacks, surcharges, withdrawal)
        remote = self._attempts.remote_of(workload)
        activity = _activity(workload, source, remote)
        out_of_sync = None
        if job and seen and is_prebuilt and not problem:
            out_of_sync = pod_slots.out_of_sync(pods, demand, rules) if pods else prebuilt.out_of_sync(job, seen)
        return Observation(
            job,
            seen,
            demand,
            routed,
            remote,
            activity,
            config.pods_ready_rules,
            out_of_sync,
            None,
            on_lost,
            config.multi_kueue,
            self._dependencies.verdict_on(workload, job),
            self._workload_cache.scheduler_cache.slots.obstacle(workload),
        )

    def _has_vanished(self, workload: Workload | None) -> bool:
        """A finalizer keeps the Workload of a deleted job until the hub has stopped it. Here both are gone.

        It matters only while there may be something on the worker to delete.
        """
        attempt = workload.live_attempt if workload and workload.state is State.RUNNING else None
        if workload is None or attempt is None or attempt.is_local:
            return False
        if self._manager_jobs.job_of(workload) or self._manager_jobs.object_of(workload):
            return False
        session = self._connections.session(attempt.worker)
        return session is None or session.job_of(workload) is not None

    def _held(self, workload: Workload) -> Cause | None:
        attempt, key = workload.live_attempt, workload.key
        if not (attempt and workload.job_kind and workload.job_name and self._has_vanished(workload)):
            return None
        if (outage := self._lost_workers.of(attempt.worker)) and outage.state is OutageState.FORGOTTEN:
            return None
        job, proceed = Key(key.namespace, workload.job_name), partial(self._dirty_set.workload_changed, key)
        suspect = Suspect(
            attempt.worker, workload.job_kind, job, lambda: self._has_vanished(self._workload_cache.get(key)), proceed
        )
        return None if self._brake.allows(attempt.id, suspect) else _HELD

    def _disregard(self, job: Job | None) -> Cause | None:
        """Some operators have `managedBy` in their CRD and never read it. They give themselves away by a child."""
        is_handed_over = job and job.managed_by == keys.MULTIKUEUE and job.kind.resource.is_custom
        return _DISREGARDED if job and is_handed_over and self._manager_jobs.children(job) else None

    def _outgrown(self, job: Job | None, demand: Demand, rules: RequestRules) -> Cause | None:
        children = self._manager_jobs.children(job) if job and job.kind.runtimes and job.suspended else []
        return next(filter(None, (outgrown_by(child, demand, rules) for child in children)), None)

    def _insecure(self, workload: Workload, job: Job | None) -> Cause | None:
        violation = self._config_cache.pod_security_violation(job) if job and not workload.live_attempt else None
        return Cause(Reason.POD_SECURITY, f"It is not sent to a worker, since {violation}") if violation else None

    def _name_taken(self, workload: Workload) -> Cause | None:
        namesake = self._manager_jobs.objects.get(workload.key)
        if namesake and (namesake.meta.deleting or namesake.source_uid != workload.source_uid):
            return Cause(Reason.WORKLOAD_IN_THE_WAY, f"Waiting for the old Workload {workload.key.name} to be deleted")
        return None

    def _blocked(self, workload: Workload) -> list[tuple[str, str]]:
        """Its last worker, while what is left of a job there has the name that the next attempt needs."""
        session = self._connections.session(workload.attempt.worker) if workload.attempt else None
        blocker = session.name_blocker(workload) if session and workload.job_kind else None
        return [(session.name, blocker)] if session and blocker else []


def _activity(workload: Workload, source: Job | WorkloadObject, remote: Remote) -> Activity | None:
    attempt = workload.live_attempt
    if workload.admitted_at is None or (attempt and remote.reach is not Reachability.CONNECTED):
        return None
    if attempt is None or isinstance(source, PodJob):
        return source.activity()
    started = isinstance(source, Job) and source.running_attempt == attempt.id
    running = (source if started else None) if attempt.is_local else remote.job
    return running.activity() if running else Activity()
