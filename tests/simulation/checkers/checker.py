"""Checks promises P1 to P7 of docs/faults.md after each commit and each change on a cluster.

It reads what an outsider could: the tables, the clusters and the network. It knows nothing of the hub's memory.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from hub.api import keys
from tests.simulation.actors.pod_owners import TOKEN, members_of
from tests.simulation.checkers.budget_checker import BudgetChecker
from tests.simulation.checkers.chain_checker import ChainChecker
from tests.simulation.checkers.notification_checker import NotificationChecker
from tests.simulation.checkers.plan_checker import PlanChecker
from tests.simulation.checkers.pod_checker import PodChecker, copies_on, note_on
from tests.simulation.infrastructure.api_server import condition, is_deleting, key_of, label
from tests.simulation.infrastructure.cluster import cpus_of, result_of
from tests.simulation.infrastructure.network import Fate
from tests.simulation.world import LOST_SECONDS, ORIGIN, TEAMS

_TICK_SECONDS = 0.5
# The hub stores its timers every 2 s, and notices the end of an outage a moment after the network does.
_SLACK_SECONDS = 2
_START_SECONDS = 5
# The longest backoff that a fault of some seconds leaves behind.
_RECOVERY_SECONDS = 35
_PREEMPTIONS = ("InClusterQueue", "InCohortReclamation")
_TRANSITIONS = f"""
    SELECT t.id, t.at, t.state, t.reason, t.message, t.attempt_id::text, a.worker, a.assigned_at, a.ended_at,
        w.labels ->> '{TOKEN}' AS token
    FROM hub.transitions t JOIN hub.workloads w ON w.id = t.workload_id LEFT JOIN hub.attempts a ON a.id = t.attempt_id
    WHERE t.id > %s ORDER BY t.id"""
_RESERVED = """
    SELECT coalesce(sum((a #>> '{charges,0,amount}')::int * (1 - (a ->> 'reclaimed')::float / (a ->> 'count')::int)), 0)
    FROM hub.reservations, jsonb_array_elements(assignments) a WHERE released_at IS NULL AND cluster_queue != 'calm'"""


def _jobs_on(worker):
    return [*worker.api.objects["jobs"].values(), *copies_on(worker)]


@dataclass
class Violation:
    promise: str
    what: str
    jobs: tuple = ()

    def __str__(self):
        return f"{self.promise}: {self.what}"


@dataclass(eq=False)
class Attempt:
    id: str
    job: object
    worker: str
    committed_at: float
    running: dict = field(default_factory=dict)
    """The CPUs of its running pods, by name."""
    started_at: float | None = None
    is_released: bool = False
    has_result: bool = False
    may_be_deleted: bool = False
    """Its result, or the decision to stop it, has been committed."""
    was_deleted_by_someone: bool = False
    """On its worker, and not by the hub."""
    given_up_at: float | None = None
    is_unfenced: bool = False
    """Its create started it, as under a narrow role, and came too late. P2 states that limit."""

    def __str__(self):
        return f"{self.job} (attempt {self.job.attempts.index(self) + 1}, on {self.worker})"

    @property
    def is_written_off(self):
        return self.given_up_at is not None or self.is_unfenced


class Checker:
    def __init__(self, world, tenants, plans=None, chains=None, budgets=None):
        self.violations = []
        self.offer_has_shrunk = False
        self.seen = Counter()
        """How often each reason was committed, which shows what a run has exercised."""
        self._world = world
        self._tenants = tenants
        self._plans = plans and PlanChecker(world, tenants, plans, self.fail)
        self._chains = chains and ChainChecker(world, chains, self.fail)
        self._budgets = budgets and BudgetChecker(world, tenants, budgets, self.fail)
        self._notifications = world.receivers and NotificationChecker(world, world.receivers)
        self._now = world.loop.time
        self._rows = world.database.postgres.rows
        self._cohort_cpus = len(TEAMS) * world.team_cpus
        self._attempts = {}
        self._pods = PodChecker(world, tenants, self._attempts, self.fail)
        self._running = {}
        """The attempts that have a running pod, as an ordered set."""
        self._last_transition = 0
        self._unreached = Counter()
        """By worker: for how long a running leader has not reached it."""
        self._reached = Counter()
        self._forbidden_at = {}
        self._calm_from = _START_SECONDS
        self._calm_jobs = []
        self._database_restored_at = self._manager_restored_at = None
        self._may_have_run = []
        world.database.on_commit = self._committed
        world.database.on_error = lambda process, error: self.fail("P1", f"Postgres refuses {process.name}: {error}")
        world.manager.api.observers.append(self._changed_on_manager)
        for worker in world.workers.values():
            worker.api.observers.append(lambda *change, worker=worker: self._changed_on_worker(worker, *change))
        tenants.released_backlog = self._backlog_released

    def fail(self, promise, what, *jobs):
        self.violations.append(violation := Violation(promise, what, jobs))
        self._world.tell("BROKEN", str(violation))

    # What the faults tell it

    def hub_is_troubled(self, seconds):
        self._calm_from = max(self._calm_from, self._now() + seconds + _RECOVERY_SECONDS)
        self._calm_jobs.clear()

    def someone_deletes(self, copy):
        if attempt := self._attempts.get(label(copy, keys.ATTEMPT)):
            attempt.was_deleted_by_someone = True

    def backup(self, *, is_empty):
        """The hub's timers for lost workers are in it, and the notifications that it owes."""
        owed = self._notifications and self._notifications.backup(is_empty=is_empty)
        return Counter() if is_empty else Counter(self._unreached), owed

    def database_restored(self, backup):
        """What only the backlog had is lost, and what has left it since is there again."""
        unreached, owed = backup
        self._unreached |= unreached
        if self._notifications:
            self._notifications.database_restored(owed)
        self._reached.clear()
        self._database_restored_at = self._now()
        self._pods.was_restored = True
        if self._chains:
            self._chains.was_restored = True
        if self._budgets:
            self._budgets.database_restored()
        waiting = {row.name for row in self._rows("SELECT name FROM hub.backlog")}
        for job in (job for job in self._tenants.jobs.values() if job.from_backlog):
            if job.name in waiting:
                self._may_have_run.append(job)
            elif not self._is_on_manager(job) and not job.shown_result:
                job.is_withdrawn = True

    def _backlog_released(self):
        """The operator has decided that they may run, perhaps again."""
        for job in self._may_have_run:
            job.stored_result = None if not self._is_on_manager(job) else job.stored_result

    def manager_restored(self):
        self._manager_restored_at = self._now()
        self._pods.manager_restored()
        for job in self._tenants.jobs.values():
            if not self._is_on_manager(job):
                job.is_withdrawn |= not job.from_backlog or job.has_been_on_manager

    def _is_on_manager(self, job):
        if job.is_made_of_pods:
            return members_of(self._world.manager.api, job)
        found = self._world.manager.api.get("jobs", (job.namespace, job.name))
        return found if found and self._tenants.job_of(found) is job else None

    # As time passes

    async def run(self):
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._time_outages()
            if self._notifications and (lost := next(self._notifications.lost(), None)):
                self.fail("P1", f"{lost}, and nothing is pending for it")
            if self._plans:
                self._plans.tick()
            while self._calm_jobs and self._calm_jobs[0].submitted_at + _START_SECONDS < self._now():
                job = self._calm_jobs.pop(0)
                if not any(attempt.started_at for attempt in job.attempts):
                    self.fail("P7", f"{job} has not started in {_START_SECONDS} s, for others' trouble", job)

    def _time_outages(self):
        world, leader = self._world, self._world.leader
        for trouble in world.network.troubles:
            if Fate.FORBIDDEN in trouble.fates:
                self._forbidden_at[trouble.cluster.name] = self._now()
        if leader is None or leader.is_frozen or world.database.is_down:
            self._reached.clear()
            return
        for worker in world.workers.values():
            is_watched = any(call.request.plural == "jobs" for call, _ in world.network.open_watches(worker, leader))
            if is_watched and not any(trouble.hits(leader, worker) for trouble in world.network.troubles):
                self._reached[worker.name] += _TICK_SECONDS
            else:
                self._reached[worker.name] = 0
                self._unreached[worker.name] += _TICK_SECONDS
            if self._reached[worker.name] > 2 * _SLACK_SECONDS:
                self._unreached[worker.name] = 0

    def _may_be_given_up(self, attempt):
        return attempt.job.namespace != "blue" and self._unreached[attempt.worker] >= LOST_SECONDS - _SLACK_SECONDS

    # After each commit

    def _committed(self, process):
        has_new_quota, adopts = False, bool(self._database_restored_at)
        if self._plans:
            self._plans.committed(process, adopts=adopts)
        for row in self._rows(_TRANSITIONS, self._last_transition):
            self._last_transition, job = row.id, self._tenants.jobs[row.token]
            self._world.tell(process.name, f"commits {job}: {row.state}, {row.reason}: {row.message[:150]}")
            self.seen[row.reason] += 1
            if not row.message:
                self.fail("P6", f"{job} is {row.state} without a reason", job)
            if row.reason == "InternalError":
                self.fail("P7", f"the hub has met an error over {job}: {row.message}", job)
            attempt = self._attempts.get(row.attempt_id)
            if row.attempt_id and attempt is None:
                self._attempts[row.attempt_id] = attempt = Attempt(row.attempt_id, job, row.worker, self._now())
                job.attempts.append(attempt)
                has_new_quota = True
                if self._plans and not adopts:
                    self._plans.assigned(process, attempt, row.assigned_at)
            has_new_quota |= job.kind == "Elastic"
            if row.state in ("succeeded", "failed"):
                self._result_stored(job, row.state)
            if attempt:
                self._attempt_moved(attempt, row)
            if self._chains:
                self._chains.transition(job, row)
        if self._chains:
            self._chains.committed()
        if self._budgets:
            self._budgets.committed()
        for attempt in [each for each in self._attempts_in_doubt() if self._has_ended(each)]:
            attempt.given_up_at = self._now()
            self._world.tell(process.name, f"has given up {attempt}")
        if has_new_quota and not self._database_restored_at:
            ((reserved,),) = self._rows(_RESERVED)
            if reserved > 1000 * self._cohort_cpus:
                self.fail("P5", f"{reserved / 1000} CPUs are reserved in a cohort of {self._cohort_cpus}")

    def _attempts_in_doubt(self):
        """Those that may run on although the hub has let them go: on a lost worker, or of a job that is gone."""
        jobs = (job for worker in self._world.shared_workers for job in _jobs_on(worker))
        there = (self._attempts.get(label(job, keys.ATTEMPT)) for job in jobs)
        unseen = (each for each in dict.fromkeys([*there, *self._running]) if each and each.given_up_at is None)
        return [each for each in unseen if each.may_be_deleted and self._may_be_given_up(each)]

    def _has_ended(self, attempt):
        return bool(self._rows("SELECT FROM hub.attempts WHERE id = %s AND ended_at IS NOT NULL", attempt.id))

    def _result_stored(self, job, state):
        job.stored_result = state
        if (state == "failed") != bool(job.exit_code):
            self.fail("P3", f"{job} is stored as {state}, although it exits with {job.exit_code}", job)

    def _attempt_moved(self, attempt, row):
        if row.state == "stopping" and not attempt.may_be_deleted and not self._has_cause_to_stop(attempt, row):
            self.fail("P3", f"{attempt} is stopped as {row.reason}, for which nothing gave cause", attempt.job)
        attempt.is_released |= row.state == "running"
        attempt.has_result |= row.state in ("succeeded", "failed")
        attempt.may_be_deleted |= row.state in ("stopping", "succeeded", "failed")

    def _has_cause_to_stop(self, attempt, row):
        job, worker, plans = attempt.job, self._world.workers[attempt.worker], self._plans
        is_there = any(label(each, keys.ATTEMPT) == attempt.id and not is_deleting(each) for each in _jobs_on(worker))
        causes = {
            **dict.fromkeys(_PREEMPTIONS, True),
            "Deleted": job.is_withdrawn or job.has_lost_a_pod,
            "WorkloadDeleted": job.is_withdrawn or job.has_lost_a_pod,
            "PodsFailed": job.has_lost_a_pod,
            "JobChanged": job.kind == "Elastic" and (job.resized_before_its_start or worker.name == "queued"),
            "Deactivated": job.was_deactivated,
            "WorkerDrained": self.offer_has_shrunk
            or (plans and plans.has_had_maintenance(worker.name, row.assigned_at)),
            "DeactivatedDueToMaximumExecutionTimeExceeded": plans and plans.is_out_of_time(job),
            "BudgetSpent": self._budgets and self._budgets.stops(job, row.at),
            "WorkerLost": self._may_be_given_up(attempt),
            "RemoteJobDeleted": not is_there,
            "EvictedOnWorker": attempt.id in self._world.worker_queue.evicted,
            "PlacementFailed": attempt.started_at is None,
            "Superseded": self._database_restored_at and attempt.started_at is None,
            # The lost commits ran it to its end in a later attempt.
            "FinishedOnManager": self._database_restored_at
            and attempt.started_at is None
            and job.attempts[-1] is not attempt,
        }
        return causes.get(row.reason)

    # After each change on a cluster

    def _changed_on_manager(self, plural, change):
        self._world.story.note(f"{self._now()} {plural} {change.version}")
        if (call := self._world.network.current_call) and plural in ("jobs", "workloads", "pods"):
            self._world.tell(call.process.name, f"{call.request} on the manager")
        if plural == "pods":
            self._pods.changed_on_manager(change, call)
        if plural != "jobs" or change.new is None:
            return
        job = self._tenants.job_of(change.new)
        job.has_been_on_manager = True
        if change.old is None and job.namespace == "calm" and self._now() > self._calm_from:
            self._calm_jobs.append(job)
        if (result := result_of(change.new)) and not (change.old and result_of(change.old)):
            job.shown_result = result
            if not job.stored_result:
                self.fail("P1", f"{job} shows a result that is not stored", job)

    def _changed_on_worker(self, worker, plural, change):
        self._world.story.note(f"{self._now()} {worker.name} {plural} {change.version}")
        manifest = change.old or change.new
        attempt = self._attempts.get(label(manifest, keys.ATTEMPT))
        if call := self._world.network.current_call:
            self._written(call, plural, change, attempt)
        if plural != "pods" or label(manifest, TOKEN) is None:
            return
        if note_on(manifest, keys.MANAGER_UID):
            self._pods.changed_on_worker(change, call, attempt)
        was, is_now = (bool(pod) and pod["status"]["phase"] == "Running" for pod in (change.old, change.new))
        if is_now and attempt is None:
            job = self._tenants.job_of(manifest)
            self.fail("P2", f"{job} starts on {worker.name} in an attempt that was never committed", job)
        elif is_now and not was:
            self._pod_started(attempt, manifest)
        elif was and not is_now and attempt:
            del attempt.running[key_of(manifest)[1]]
            self._world.tell(worker.name, f"a pod of {attempt} ends")
            if not attempt.running:
                del self._running[attempt]

    def _written(self, call, plural, change, attempt):
        manifest, request = change.old or change.new, call.request
        self._world.tell(call.process.name, f"{request} on {call.cluster.name}")
        if plural != "pods" and label(manifest, keys.ORIGIN) != ORIGIN:
            self.fail("P4", f"{request} has changed someone else's object on {call.cluster.name}")
        if change.old and call.uid_when_sent != manifest["metadata"]["uid"]:
            self.fail("P4", f"{request} has hit an object that took the name later", *[attempt.job] * bool(attempt))
        if plural in ("jobs", "pods") and attempt and request.method == "POST":
            self._job_created(call, attempt)
        if plural == "jobs" and attempt and request.method == "DELETE":
            is_orphan = attempt.job.is_withdrawn or self._manager_restored_at
            if (attempt.started_at or result_of(manifest)) and not (attempt.may_be_deleted or is_orphan):
                promise = "P1" if result_of(manifest) else "P3"
                self.fail(promise, f"{attempt} is deleted before its result or its stop is committed", attempt.job)

    def _job_created(self, call, attempt):
        is_late = call.is_abandoned or call.process is not self._world.leader or call.process.is_frozen
        attempt.is_unfenced |= is_late and attempt.worker == self._world.narrow
        # A stale job that the hub may not delete, or no longer knows, holds nothing up.
        if is_late or self._database_restored_at or self._now() < self._forbidden_at.get(attempt.worker, -99) + 60:
            return
        for stale in self._running:
            if stale.worker == attempt.worker and stale.given_up_at and stale.given_up_at < attempt.committed_at:
                self.fail("P2", f"{attempt} is sent while the stale {stale} runs", attempt.job, stale.job)

    def _pod_started(self, attempt, pod):
        job = attempt.job
        attempt.started_at = attempt.started_at or self._now()
        attempt.running[key_of(pod)[1]] = cpus_of(pod["spec"])
        self._running[attempt] = None
        self._world.tell(attempt.worker, f"a pod of {attempt} starts")
        if not attempt.is_released:
            self.fail("P2", f"{attempt} starts before its release is committed", job)
        if attempt.is_written_off:
            return
        self._pods.copy_started(attempt, pod)
        if job.stored_result and not self._result_is_nowhere(job):
            self.fail("P1", f"{attempt} runs after the job's result was stored", job)
        counted = [each for each in self._running if not each.is_written_off]
        if other := next((each for each in counted if each.job is job and each is not attempt), None):
            self.fail("P2", f"{attempt} runs beside {other}", job)
        counted = [each for each in counted if each.job.namespace in TEAMS and not each.job.is_withdrawn]
        if (used := sum(sum(each.running.values()) for each in counted)) > self._cohort_cpus:
            self.fail("P5", f"pods use {used} CPUs in a cohort of {self._cohort_cpus}", *(each.job for each in counted))
        if (
            used := sum(sum(each.running.values()) for each in counted if each.worker == "lent")
        ) > self._world.offered_cpus:
            self.fail("P5", f"pods use {used} CPUs, which is more than is offered", *(each.job for each in counted))

    def _result_is_nowhere(self, job):
        """A restore took it before the manager showed it, and someone deleted the worker's copy."""
        if not self._database_restored_at or job.shown_result:
            return False
        query = f"SELECT FROM hub.workloads WHERE labels ->> '{TOKEN}' = %s AND state IN ('succeeded', 'failed')"
        is_deleted = any(attempt.has_result and attempt.was_deleted_by_someone for attempt in job.attempts)
        return is_deleted and not self._rows(query, job.token)

    # Once the faults are over

    def unfinished(self):
        """Why all is not at rest yet."""
        manager = self._world.manager
        for job in self._tenants.jobs.values():
            found = self._is_on_manager(job)
            if job.is_made_of_pods:
                yield from (Violation(promise, what, (job,)) for promise, what in self._pods.unfinished(job))
            elif found and job.is_hopeless:
                if not self._says_why(job):
                    yield Violation("P6", f"{job} can never run, and does not say why", (job,))
            elif (found and not result_of(found)) or not (job.shown_result or job.is_withdrawn):
                yield Violation("P1", f"{job} has not ended", (job,))
        for key, workload in manager.api.objects["workloads"].items():
            reference = workload["metadata"]["ownerReferences"][0]
            job, owner = manager.api.get("jobs", (key[0], reference["name"])), f"{key[0]}/{reference['name']}"
            has_result = job and job["metadata"]["uid"] == reference["uid"] and result_of(job)
            if has_result and not condition(workload, "Finished"):
                yield Violation("P6", f"{owner} has a result, and its Workload is not finished", (owner,))
            if workload["metadata"].get("finalizers") and (is_deleting(workload) or condition(workload, "Finished")):
                yield Violation("P6", f"the Workload of {owner} is kept by the hub's finalizer", (owner,))
        for worker in self._world.workers.values():
            for manifest in (*_jobs_on(worker), *worker.api.objects["workloads"].values()):
                if label(manifest, keys.ORIGIN) == ORIGIN:
                    what = f"{manifest['kind']} {'/'.join(key_of(manifest))} is left on {worker.name}"
                    yield Violation("P5", what, tuple(filter(None, [self._tenants.job_of(manifest)])))
        held = f"SELECT labels ->> '{TOKEN}' AS token, state FROM hub.workloads WHERE NOT closed ORDER BY id"
        for row in self._rows(held):
            if not (job := self._tenants.jobs[row.token]).is_hopeless:
                yield Violation("P5", f"the record of {job} is still open, as {row.state}", (job,))
        if self._rows("SELECT FROM hub.reservations WHERE released_at IS NULL"):
            yield Violation("P5", "quota is held although nothing runs")
        if self._rows("SELECT FROM hub.budgets WHERE alerted != state"):
            yield Violation("P6", "nobody has been alerted to the state of a budget")
        if self._rows("SELECT FROM hub.audits"):
            yield Violation("P5", "the audit had to repair the use of quota")
        if self._notifications:
            yield from (Violation("P1", what) for what in self._notifications.unfinished())

    def _says_why(self, job):
        query = f"SELECT reason FROM hub.workloads WHERE labels ->> '{TOKEN}' = %s AND NOT closed"
        return any(row.reason in ("NoQuota", "InvalidRequest") for row in self._rows(query, job.token))
