"""The private tables that only reports read. No decision depends on them."""

from typing import Any

import sqlalchemy as sa

from hub.store.db.columns import (
    AnyText,
    Id,
    Json,
    Time,
    attempt_key,
    key_columns,
    metadata,
    required,
    serial,
    workload_id,
)


def _period() -> list[sa.Column[Any]]:
    return key_columns(step_seconds=sa.Integer, at=Time, cluster_queue=sa.Text)


def _account() -> list[sa.Column[Any]]:
    """The digest is of the columns that are not sums, which together could be too long for an index."""
    return [
        *key_columns(digest=Id),
        required("day", sa.Date),
        *(required(name, sa.Double) for name in ("hours", "lost_hours")),
        *(required(name, sa.Text) for name in ("resource", "namespace", "local_queue", "cluster_queue", "worker")),
        *(sa.Column(name, sa.Text) for name in ("submitter", "job_kind", "flavor")),
        sa.Column("priced", sa.Boolean),  # Null in the rows of a release that knew no prices.
        *(sa.Column(name, sa.Numeric) for name in ("cost", "lost_cost")),
    ]


daily_usage = sa.Table(
    "daily_usage",
    metadata,
    *_account(),
    sa.Index("daily_usage_by_day", "day"),
    sa.Index("daily_usage_by_namespace", "namespace", "day"),
)

daily_label_usage = sa.Table(
    "daily_label_usage",
    metadata,
    *_account(),
    required("label", sa.Text),
    required("value", sa.Text),
    sa.Index("daily_label_usage_by_label", "label", "resource", "day"),
)

daily_facet_usage = sa.Table(
    "daily_facet_usage",
    metadata,
    *(column for column in _account() if column.name not in ("submitter", "local_queue", "flavor", "worker")),
    required("facet", sa.Text),
    sa.Column("value", sa.Text),
    sa.Index("daily_facet_usage_by_facet", "facet", "day"),
)

first_starts = sa.Table(
    "first_starts",
    metadata,
    *key_columns(workload_id=Id),
    required("at", Time, index=True),
    required("cluster_queue", sa.Text),
    required("seconds", sa.Double),
)

waits = sa.Table(
    "waits",
    metadata,
    *_period(),
    required("started", sa.Integer),
    *(required(name, sa.Double) for name in ("p50", "p90", "p99", "longest")),
)

queue_samples = sa.Table(
    "queue_samples", metadata, *_period(), required("pending", sa.Integer), required("admitted", sa.Integer)
)

quota_samples = sa.Table(
    "quota_samples",
    metadata,
    *_period(),
    *key_columns(resource=sa.Text, flavor=sa.Text),
    required("used", sa.Double),
    required("nominal", sa.Double),
)

preemptions = sa.Table(
    "preemptions",
    metadata,
    serial(),
    workload_id(),
    required("at", Time, index=True),
    required("cluster_queue", sa.Text),
    sa.Column("by_cluster_queue", sa.Text),
    sa.Column("worker", AnyText),
    required("ran_seconds", sa.Double),
    required("reason", sa.Text),
    required("message", AnyText),
    *(sa.Column(name, sa.Text) for name in ("by_namespace", "by_name")),
)

# Only for a workload whose time in line did not begin with its submission.
line_entries = sa.Table(
    "line_entries",
    metadata,
    sa.Column("workload_id", Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    required("at", Time),
)

# The leader keeps rows only for workloads that have not ended, so there is no foreign key.
job_warnings = sa.Table(
    "job_warnings", metadata, *key_columns(workload_id=Id), required("of_keys", Json), sa.Column("never_fits", AnyText)
)

worker_facts = sa.Table(
    "worker_facts",
    metadata,
    *key_columns(name=sa.Text),
    sa.Column("nodes", sa.Integer),
    required("jobs", sa.Integer),
    required("resources", Json),
    sa.Column("closed", AnyText),
    sa.Column("restrictions", AnyText),
    sa.Column("credential_expires_at", Time),
    sa.Column("drain_by", Time),
    sa.Column("drain_message", sa.Text),
)

offers = sa.Table(
    "offers",
    metadata,
    *key_columns(namespace=sa.Text, name=sa.Text),
    sa.Column("worker", sa.Text),
    required("state", AnyText),
    sa.Column("expires_at", Time),
    required("resources", Json),
)

containers = sa.Table(
    "containers",
    metadata,
    attempt_key(),
    *key_columns(pod=sa.Text, name=sa.Text),
    sa.Column("node", sa.Text),
    sa.Column("exit_code", sa.Integer),
    required("reason", sa.Text),
    sa.Column("tail", AnyText),
    required("remark", sa.Text),
    required("kept_at", Time, server_default=sa.func.now()),
    sa.Column("failed_at", Time),
)

# Attempts on the manager that failed at their deadline. Of those on a worker, the workload's final status says so.
missed_deadlines = sa.Table(
    "missed_deadlines",
    metadata,
    attempt_key(),
)

# Each forecast deletes the rows that it has no use for, so there is no foreign key, and no lock on the cycle's rows.
start_estimates = sa.Table(
    "start_estimates",
    metadata,
    *key_columns(workload_id=Id),
    required("cluster_queue", sa.Text),
    required("attempts", sa.Integer),
    sa.Column("start", Time),
    required("basis", sa.Text),
    required("message", sa.Text),
    required("estimated_at", Time),
)

truncated_queues = sa.Table(
    "truncated_queues", metadata, *key_columns(cluster_queue=sa.Text), required("estimated_at", Time)
)

# It has no foreign key, since who entered a pod must be known for its own time, whatever becomes of the workload.
pod_accesses = sa.Table(
    "pod_accesses",
    metadata,
    serial(),
    required("at", Time, index=True, server_default=sa.func.now()),
    *(required(name, AnyText) for name in ("username", "action", "via", "worker", "namespace", "pod")),
    *(sa.Column(name, AnyText) for name in ("container", "program", "job_kind", "job_name", "attempt_id")),
)
