"""The hub's safeguards, each with a way to switch it off. The simulation has to notice each one's absence."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from unittest import mock

from hub import clock
from hub.api import keys
from hub.controllers.backlog.restores import Restores
from hub.controllers.cycle import staging
from hub.controllers.cycle.cycle import Cycle
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.steps import job_creation, pod_dispatcher
from hub.controllers.dispatch.worker_reconciler import WorkerReconciler
from hub.controllers.manager.workload_writer import WorkloadWriter
from hub.controllers.notifications import sender
from hub.controllers.notifications.announcer import Announcer
from hub.controllers.pods import log_keeper
from hub.controllers.workers.abandoned_attempts import AbandonedAttempts
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, DatabaseError, HubError
from hub.kube.client import Cluster
from hub.kube.patches import patched
from hub.lifecycle.dependencies import judgement
from hub.lifecycle.transitions import intake, requeue, resizing, state_machine
from hub.lifecycle.transitions.observation import Reachability
from hub.lifecycle.workers.outage import Outage
from hub.scheduling.cache.submission_slots import SubmissionSlots
from hub.scheduling.config import resolution
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.quota.snapshot import Snapshot
from hub.store.db.batches import write_all
from hub.store.leader.lease import Lease
from hub.store.schema.notification_tables import DeliveryState
from tests.simulation.actors.tenants import Mix
from tests.simulation.run import simulate


@dataclass(frozen=True)
class Safeguard:
    changes: Callable
    """Yields an owner, the name of its attribute, and what replaces that."""
    kinds: tuple[str, ...]
    """The faults that it guards against."""
    promises: str
    mix: Mix | None = None
    """The jobs with which its absence shows soonest."""
    jobs: int = 16
    faults: int = 8
    seeds: tuple[int, ...] = ()
    """Seeds that are known to need it, such as those that led to it. They are tried first."""
    features: tuple[str, ...] = ()

    def run(self, postgres, seed):
        return simulate(postgres, seed, self.jobs, self.faults, self.kinds, self.mix, self.features)

    @contextmanager
    def switched_off(self):
        with ExitStack() as patches:
            for change in self.changes():
                patches.enter_context(mock.patch.object(*change))
            yield


SAFEGUARDS = {}
_LONG = Mix(long_share=0.8, longest_seconds=70, burst=4)
_OFTEN_DELETED = replace(_LONG, changed_share=0.9, changed_within_seconds=12)
_ALL_LONG = Mix(long_share=1, longest_seconds=10, burst=20)
_BURSTS = Mix(long_share=0.2, longest_seconds=10, burst=16)


def _safeguard(promises, *kinds, **more):
    return lambda changes: SAFEGUARDS.setdefault(changes.__name__, Safeguard(changes, kinds, promises, **more))


async def _nothing(*_):
    pass


@_safeguard("P1 P2 P3 P5", "freeze_at_a_point", "freeze", seeds=(11,))
def fence():
    yield Lease, "transaction", lambda self: self._database.transaction()


@_safeguard("P1 P2 P3", "late_writes")
def suspended_create():
    def running(job, origin, attempt, grants, remote_job=job_creation.remote_job):
        manifest = remote_job(job, origin, attempt, grants)
        manifest["metadata"]["annotations"][keys.RELEASED] = "true"
        return job.kind.suspending(False, manifest)

    yield job_creation, "remote_job", running


@_safeguard("P1 P2 P3", "late_writes", "slow_database", mix=_BURSTS, seeds=(3,))
def held_on_a_queued_worker():
    def named(manifest, attempt):
        manifest["metadata"]["labels"][keys.PREBUILT_WORKLOAD] = manifest["metadata"]["annotations"][
            keys.PREBUILT_WORKLOAD
        ]

    yield job_creation, "hold", named


@_safeguard("P4", "late_writes", "smaller_offer", "evicted_by_worker", mix=_LONG, seeds=(2,))
def uid_precondition():
    yield (
        Cluster,
        "delete",
        lambda self, resource, seen, *how, _delete=Cluster.delete, **more: _delete(
            self, resource, replace(seen, uid=None), *how, **more
        ),
    )


@_safeguard("P4", "worker_outage")
def origin_label():
    def opening(self, forced_kind, _open=WorkerSession.open):
        for informer in self.jobs.informers.values():
            informer._selectors["labelSelector"] = keys.ORIGIN
        return _open(self, forced_kind)

    yield WorkerSession, "open", opening


@_safeguard("P2 P5", "smaller_offer", "remote_job_deleted")
def wait_for_pods_to_go():
    def has_stopped(attempt, seen, now, _has_stopped=requeue._has_stopped):
        is_deleted = seen.remote.job is None or seen.remote.job.meta.deleting
        return (seen.remote.reach is Reachability.CONNECTED and is_deleted) or _has_stopped(attempt, seen, now)

    yield requeue, "_has_stopped", has_stopped


@_safeguard("P2 P3", "worker_outage")
def unknown_is_not_gone():
    yield Outage, "gives_up", lambda self, policy: policy == "Requeue"


@_safeguard("P2 P3", "worker_outage", seeds=(5,))
def policy_wait():
    yield Outage, "gives_up", lambda self, policy: self.is_written_off


@_safeguard("P2", "worker_outage", mix=_LONG, seeds=(8,))
def stale_jobs_go_first():
    yield GarbageCollector, "remove_stale", _nothing


@_safeguard("P1 P2 P3", "database_restore")
def adoption():
    yield intake, "is_ahead", lambda *_: False


@_safeguard("P6", "database_restore", "flaky_manager", seeds=(5,))
def workload_without_a_record_is_finished():
    async def unchanged(self, seen):
        return seen

    yield WorkloadWriter, "_catch_up", unchanged


@_safeguard("P7", "database_restore", seeds=(62,))
def log_without_an_attempt_is_dropped():
    yield log_keeper, "RowRefusedError", DatabaseError


@_safeguard("P1 P2 P3", "database_restore", "flaky_manager", "manager_outage", seeds=(9,))
def attempt_on_the_manager_first():
    yield state_machine, "_may_start", lambda attempt, seen: seen.remote.job is not None or not seen.remote.can_release


@_safeguard("P1", "database_restore", mix=Mix(backlog_share=0.8, burst=10), seeds=(7,))
def restored_backlog_is_held():
    yield Restores, "check", _nothing


@_safeguard("P2", "manager_restore", "worker_outage", mix=_OFTEN_DELETED, seeds=(5,))
def restored_job_waits_for_its_old_copy():
    yield AbandonedAttempts, "obstacle", lambda *_: None


@_safeguard("P1", "crash", "database_restart")
def result_before_clean_up():
    def reading(self, kind, manifest, _read=WorkerSession._read_job):
        async def delete():
            with suppress(ClusterError):
                await self.delete(job)

        if (job := _read(self, kind, manifest)).result:
            self.deletion = asyncio.create_task(delete())
        return job

    yield WorkerSession, "_read_job", reading


@_safeguard("P5", "worker_watches", mix=_BURSTS)
def quota_is_charged_within_a_cycle():
    yield Snapshot, "hold", lambda *_: None


@_safeguard("P5", "worker_watches", mix=_BURSTS)
def offers_are_limits():
    yield WorkerSnapshot, "beyond_offer", lambda *_: None


@_safeguard("P5", "crash", "manager_watches", features=("plans",))
def reservations_are_kept():
    yield resolution, "reservations_of", lambda *_: ((), {})


@_safeguard("P5", "crash", "manager_watches", features=("plans",))
def only_what_ends_before_maintenance():
    yield resolution, "maintenance_of", lambda *_: {}


@_safeguard("P7", "late_writes", "worker_outage", seeds=(0,))
def a_queue_of_calls_for_each_worker():
    turns = {}

    async def act(self, key, _act=WorkerReconciler._act):
        async with turns.setdefault(self._workload_cache, asyncio.Lock()):
            await _act(self, key)

    yield WorkerReconciler, "_act", act


_GROUPS = Mix(long_share=0.3, longest_seconds=15, burst=8, kinds=("Pod", "Group"))
_ELASTIC = Mix(long_share=0.5, longest_seconds=8, burst=16, kinds=("Elastic",))


@_safeguard("P1 P2", "late_writes", mix=_GROUPS, features=("pods",))
def a_pod_is_created_with_a_gate():
    def released(*arguments, remote_pod=pod_dispatcher.remote_pod, **options):
        return patched(remote_pod(*arguments, **options), pod_dispatcher.release_patch(()))

    yield pod_dispatcher, "remote_pod", released


@_safeguard("P5", "late_writes", "worker_watches", mix=_ELASTIC, features=("pods",), seeds=(2,))
def shrinking_waits_for_the_pods():
    yield resizing, "_live_pods", lambda *_: {}


@_safeguard("P5", "crash", "late_writes", mix=_ALL_LONG, jobs=8, features=("chains",), seeds=(1,))
def the_cycle_keeps_to_a_cap():
    yield SubmissionSlots, "obstacle", lambda *_: None


@_safeguard("P5", "slow_database", jobs=4, features=("chains",))
def an_older_namesake_does_not_count_at_once():
    yield judgement, "_may_be_yet_to_come", lambda *_: False


@_safeguard("P5", "worker_watches", mix=_BURSTS, features=("budgets",))
def budgets_are_enforced_before_each_admission():
    async def present(self):
        self._budgets.ledger.outdated.clear()
        return clock.now()

    yield Cycle, "_enforce_budgets", present


@_safeguard("P5", "crash", "database_restart", features=("budgets",))
def spending_is_part_of_the_commit():
    def without_bookings(ledger, _unsaved_rows=staging.unsaved_rows):
        return {write: rows for write, rows in _unsaved_rows(ledger).items() if write.table != "spending"}

    yield staging, "unsaved_rows", without_bookings


@_safeguard("P1", "worker_watches", jobs=6, faults=2, features=("budgets",))
def a_notification_stays_until_it_is_taken():
    yield sender, "_state_after", lambda answer: DeliveryState.DELIVERED


@_safeguard("P1", "crash_at_a_point", features=("budgets",))
def a_notification_is_part_of_the_commit():
    def afterwards(self, committing, _committing=Announcer._committing):
        async def add():
            await asyncio.sleep(0.1)
            with suppress(HubError):
                async with self._lease.transaction() as transaction:
                    await write_all(transaction, apart.rows)

        _committing(self, apart := committing._replace(rows={}))
        self.adding = asyncio.create_task(add())

    yield Announcer, "_committing", afterwards
