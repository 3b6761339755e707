"""The private tables of GPU use. No decision depends on them."""

import sqlalchemy as sa

from hub.store.db.columns import AnyText, Id, Time, attempt_key, metadata, required


def _hours() -> list[sa.Column[float]]:
    return [required(name, sa.Double) for name in ("gpu_hours", "busy_gpu_hours", "idle_gpu_hours")]


# It repeats what lists are filtered and summed by, so that they need no join over the whole history.
gpu_use = sa.Table(
    "gpu_use",
    metadata,
    attempt_key(),
    required("workload_id", Id),
    *(required(name, sa.Text) for name in ("namespace", "worker")),
    sa.Column("job_kind", sa.Text),
    *(required(name, Time) for name in ("sampled_from", "sampled_at")),
    *_hours(),
    sa.Column("idle_cost", sa.Numeric),
    sa.Column("peak_memory_gib", sa.Double),
    required("gpus", sa.Integer),
    required("utilization", sa.Double),
    sa.Column("memory_gib", sa.Double),
    *(sa.Column(name, Time) for name in ("idle_since", "listed_until")),
    sa.Index("gpu_use_by_workload", "workload_id"),
    sa.Index("gpu_use_by_time", "sampled_at"),
    sa.Index("gpu_use_listed", "listed_until", postgresql_where=sa.text("listed_until IS NOT NULL")),
)

gpu_samples = sa.Table(
    "gpu_samples",
    metadata,
    attempt_key(),
    sa.Column("step_seconds", sa.Integer, primary_key=True),
    sa.Column("at", Time, primary_key=True),
    *_hours(),
    sa.Column("memory_gib", sa.Double),
    sa.Index("gpu_samples_by_time", "step_seconds", "at"),
)

gpu_sampling = sa.Table(
    "gpu_sampling",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("address", sa.Text),
    required("reason", sa.Text),
    required("message", AnyText),
    *(required(name, Time) for name in ("since", "checked_at", "expires_at")),
    *(sa.Column(name, sa.Integer) for name in ("gpus", "pods", "unread_pods")),
)
