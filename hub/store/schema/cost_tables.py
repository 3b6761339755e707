"""The private tables from which costs and waste are reported. No decision depends on them."""

import sqlalchemy as sa

from hub.store.db.columns import Id, Json, Time, attempt_key, metadata, required

# What an elastic job requested before each resize. The attempt's own row has its latest size.
earlier_sizes = sa.Table(
    "earlier_sizes",
    metadata,
    attempt_key(),
    sa.Column("until", Time, primary_key=True),
    required("since", Time),
    required("requests", Json),
)

# The time is null if the attempt ended before its pods were ready. Without a row, that is not known.
readiness = sa.Table("readiness", metadata, attempt_key(), sa.Column("ready_at", Time))

daily_outcomes = sa.Table(
    "daily_outcomes",
    metadata,
    sa.Column("digest", Id, primary_key=True),
    required("day", sa.Date, index=True),
    *(required(name, sa.Text) for name in ("resource", "namespace", "cluster_queue", "outcome", "readiness")),
    *(sa.Column(name, sa.Text) for name in ("submitter", "job_kind")),
    required("priced", sa.Boolean),
    *(required(name, sa.Double) for name in ("hours", "lost_hours", "held_hours", "wasted_hours")),
    *(sa.Column(name, sa.Numeric) for name in ("cost", "lost_cost", "held_cost", "wasted_cost")),
)

job_totals = sa.Table(
    "job_totals",
    metadata,
    sa.Column("workload_id", Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    required("first_day", sa.Date),
    required("last_day", sa.Date, index=True),
    *(required(name, sa.Text) for name in ("namespace", "cluster_queue")),
    *(sa.Column(name, sa.Text) for name in ("submitter", "job_kind")),
    required("is_partly_unpriced", sa.Boolean),
    *(required(f"{name}_hours", sa.Double) for name in ("gpu", "cpu", "wasted_gpu", "wasted_cpu", "held_gpu")),
    *(sa.Column(name, sa.Numeric) for name in ("cost", "wasted_cost", "held_cost")),
)
