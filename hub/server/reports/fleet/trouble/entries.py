"""What an entry looks like, and what a source of entries is given."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from hub.api.model import Json
from hub.api.wording import counted
from hub.controllers.state.config_cache import ConfigCache
from hub.install.finding import Level
from hub.server.reports.fleet.budgets import BudgetScope
from hub.store.db.database import Transaction
from hub.store.queries.rows import Scope

NOTICE = timedelta(days=7)
"""How long before an expiry or a drain it is shown."""


@dataclass(frozen=True)
class Visible:
    """What the viewer may see. A source must name nothing else."""

    status: Json
    """The other parts of the report. One that the viewer may not list, such as `workers` or `queues`, is None."""
    scope: Scope | None
    """Of their jobs."""
    budget_scope: BudgetScope
    held: Sequence[Json]
    """The counts of their jobs that budgets hold back."""
    config_cache: ConfigCache
    now: datetime


Source = Callable[[Transaction, Visible], Awaitable[Iterable[Json]]]


def workloads(count: int) -> str:
    return counted(count, "workload")


def entry(severity: Level, subject: str, message: str, job: Json | None = None) -> Json:
    """`job` is a row with its namespace, name, kind and id."""
    named = job and {"namespace": job["namespace"], "name": job["name"], "kind": job["jobKind"], "id": job["id"]}
    return {"severity": severity, "subject": subject, "message": message, "job": named}
