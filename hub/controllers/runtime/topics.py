"""What controllers tell each other. Each subscribes in its own file, and a publisher knows none of them.

To reach the cycle, a controller posts to the dirty set instead.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from hub.api.extensions.receivers import Receiver
from hub.api.meta import Meta
from hub.api.resources import Key, Resource
from hub.jobs.job import Job
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.status.notices import Notice
from hub.lifecycle.workers.outage import Outage
from hub.scheduling.budgets.count import BudgetCount
from hub.store.db.batches import Rows, Write

T = TypeVar("T")


class Topic(Generic[T]):
    """Subscribers are called at once and cannot wait, so most only add a key to their work queue."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[T], None]] = []

    def subscribe(self, subscriber: Callable[[T], None]) -> None:
        self._subscribers.append(subscriber)

    def publish(self, message: T) -> None:
        for subscriber in self._subscribers:
            subscriber(message)


class Committing(NamedTuple):
    """The cycle is about to commit. That can fail and be tried again, so a subscriber does nothing but add rows."""

    changes: Sequence[WorkloadChange]
    budget_alerts: Sequence[BudgetCount]
    """Those that have just become nearly spent, or spent."""
    rows: dict[Write, Rows]
    """They are stored if and only if the changes are."""


class Committed(NamedTuple):
    """The cycle has committed, and the workload cache shows the result."""

    keys: Collection[Key]
    """The workloads that it looked at, changed or not."""
    changes: Sequence[WorkloadChange]
    has_new_policy: bool


class ConfigChanged(NamedTuple):
    """An object in the config cache was made, changed or deleted."""

    resource: Resource
    meta: Meta


class OutagesCommitting(NamedTuple):
    """The outages are about to be stored. Like a subscriber to `Committing`, one to this only adds rows."""

    old: Mapping[str, Outage]
    new: Mapping[str, Outage]
    rows: dict[Write, Rows]


class ReceiverChanged(NamedTuple):
    old: Receiver | None
    new: Receiver | None


class Topics:
    def __init__(self) -> None:
        self.committing = Topic[Committing]()
        self.committed = Topic[Committed]()
        self.budgets_counted = Topic[Key]()
        """A commit has stored new counts for the budgets of that queue, or that it has none any more."""
        self.config_changed = Topic[ConfigChanged]()
        self.receiver_changed = Topic[ReceiverChanged]()
        self.outages_committing = Topic[OutagesCommitting]()
        self.worker_changed = Topic[str]()
        """That worker's connection, other names, outage or leftovers, or what the brake holds there."""
        self.brake_changed = Topic[None]()
        """The brake on deletions has engaged, or is released."""
        self.worker_limits_changed = Topic[str]()
        """What the hub may use of that worker, or its use of a worker that has limits."""
        self.room_changed = Topic[str]()
        """That worker's nodes, pods or devices, or whether it answers promptly."""
        self.workload_object_changed = Topic[Key]()
        self.child_job_changed = Topic[Job]()
        """A job on the manager that belongs to another job, or one of its ancestors."""
        self.workload_arrived = Topic[Workload]()
        """A first record, which is not committed yet. Nothing may be promised or started on it."""
        self.backlog_counted = Topic[Key]()
        """That queue has another number of jobs in the backlog."""
        self.backlog_changed = Topic[None]()
        """A submission has come or has been amended, or the manager has refused some of its jobs."""
        self.notice = Topic[tuple[Workload, Notice]]()
        """Something that its owner should hear of, although it changes no record."""
