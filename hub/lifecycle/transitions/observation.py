"""Everything that the hub knows about one workload at one moment, apart from its own record."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from hub.api import keys
from hub.api.extensions.annotations import Hold
from hub.api.text import one_line
from hub.config import MultiKueue, OnWorkerLost, WaitForPodsReady
from hub.jobs.job import Job
from hub.jobs.kind import Activity
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Demand, Surcharge
from hub.lifecycle.model.verdict import Verdict
from hub.lifecycle.objects.attempt_pods import PodReport
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.workers.outage import Outage

_DEFAULT_LIMITS = MultiKueue()
HELD = Cause(Reason.ON_HOLD, "It is on hold; `hub release` queues it again")


class Reachability(Enum):
    CONNECTED = auto()
    """The worker was listed afresh and is watched, so what the caches lack is gone."""
    CONNECTING = auto()
    UNREACHABLE = auto()


class Step(Enum):
    SHOW_ADMISSION = auto()
    """On the manager's Workload."""
    START = auto()
    STOP = auto()


@dataclass(frozen=True, slots=True)
class Rejection:
    """What a cluster said when it did not take a step towards starting or stopping an attempt."""

    message: str
    passing: bool = False
    """It failed or did not answer, rather than say no."""
    step: Step = Step.START


@dataclass(frozen=True, slots=True)
class Remote:
    """The latest attempt, on its worker."""

    reach: Reachability = Reachability.UNREACHABLE
    job: Job | None = None
    pods: int = 0
    """Those that can run."""
    refusal: Rejection | None = None
    queued: bool = False
    remote_workload: RemoteWorkload | None = None
    can_release: bool = True
    """False if the hub may not change a job there, so that it must create one that can start."""
    pod_report: PodReport | None = None
    """None where the hub may not watch pods, and on the manager."""
    outage: Outage | None = None
    why_unreachable: str = ""
    in_doubt: bool = False
    """The attempt may have been released in a commit that the database has lost."""
    is_forgotten: bool = False
    """An operator has given up waiting for it to stop."""
    ungated_pods: Mapping[str, int] | None = None
    """Of an elastic job on the manager, by pod set."""
    successor: RemoteWorkload | None = None
    """The workload slice with which an elastic job is to grow."""
    last_seen_at: datetime | None = None
    """If only an earlier leader has seen its job."""


@dataclass(frozen=True, slots=True)
class Route:
    """What the queues say about the workload."""

    cluster_queue: str | None = None
    obstacle: Cause | None = None
    """Why it cannot be queued."""
    drain: Cause | None = None
    """Why it must stop if it is running."""
    checks: tuple[str, ...] = ()
    """The admission checks that apply to it, apart from MultiKueue's."""
    obstacles: tuple[tuple[str, str], ...] = ()
    surcharges: tuple[Surcharge, ...] = ()
    withdrawal: Cause | None = None
    """Why it must give up a reservation with which it has not been admitted yet."""


@dataclass(frozen=True, slots=True)
class Observation:
    job: Job | None
    object: WorkloadObject | None
    demand: Demand | None
    """None when the job, or a Workload without one, is gone or going."""
    route: Route = Route()
    remote: Remote = Remote()
    activity: Activity | None = None
    """None while the pods cannot be seen."""
    wait_for_pods_ready: WaitForPodsReady | None = None
    out_of_sync: Cause | None = None
    """Why the job can never run with its prebuilt Workload."""
    held: Cause | None = None
    """Its job has vanished from the manager, and the brake does not let it be stopped yet."""
    on_lost: OnWorkerLost = "Requeue"
    limits: MultiKueue = _DEFAULT_LIMITS
    verdict: Verdict | None = None
    """On its dependencies, if it has any that still count."""
    capped: Cause | None = None
    """Its submission has no slot for it."""

    @property
    def gate(self) -> Cause | None:
        """What keeps it from starting, and does not stop it once it has."""
        if self.job and self.job.hold is not Hold.NONE:
            return HELD
        return (self.verdict.cause if self.verdict else None) or self._admission_gate

    @property
    def _admission_gate(self) -> Cause | None:
        """The Workload of a job only repeats the job's gates, unless it is prebuilt."""
        is_own = self.job is None or self.job.prebuilt_key
        sources = [source.meta for source in (self.job, self.object if is_own else None) if source]
        gates = next(filter(None, (meta.annotations.get(keys.ADMISSION_GATED_BY) for meta in sources)), None)
        return Cause(Reason.ADMISSION_GATED, f"Admission is gated by: {one_line(gates)}") if gates else None

    @property
    def is_given_up(self) -> bool:
        remote = self.remote
        return bool(remote.reach is Reachability.UNREACHABLE and remote.outage and remote.outage.gives_up(self.on_lost))

    def unreachable(self, worker: str, consequence: str) -> Cause:
        remote = self.remote
        what_next = f". {remote.outage.what_next(self.on_lost)}" if remote.outage else ""
        return Cause(
            Reason.WORKER_UNREACHABLE,
            f"Worker {worker} cannot be reached ({remote.why_unreachable}); {consequence}{what_next}",
        )
