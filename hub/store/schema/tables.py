"""The private tables that hold decisions and their history. Migrations create them; a test checks that the two agree.

Amounts inside JSON columns are whole thousandths, which jsonb keeps as exact numerics.
"""

import sqlalchemy as sa

from hub.store.db.columns import AnyText, Id, Json, Time, metadata, required, serial, workload_id

SEARCHED_WORDS = (
    "((((((COALESCE(job_name, name) || ' ') || namespace) || ' ') || lower(COALESCE(submitter, ''))) || ' ')"
    " || COALESCE(cluster_queue, ''))"
)
"""What a search looks at in a workload. Only a submitter's name can have capitals. It is spelt as Postgres does."""

lease = sa.Table(
    "lease",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("token", Id, unique=True),
    required("holder", sa.Text),
    required("expires_at", Time),
)

settings = sa.Table("settings", metadata, sa.Column("name", sa.Text, primary_key=True), required("value", sa.Text))

workloads = sa.Table(
    "workloads",
    metadata,
    sa.Column("id", Id, primary_key=True),
    required("namespace", sa.Text),
    required("name", sa.Text),
    required("source_uid", sa.Text),
    sa.Column("job_kind", sa.Text),
    sa.Column("job_name", sa.Text),
    sa.Column("submitter", AnyText),
    required("submitted_at", Time),
    required("queued_at", Time),
    required("arrival", sa.BigInteger),
    required("labels", Json),
    required("local_queue", AnyText),
    required("priority", sa.Integer),
    sa.Column("priority_class", Json),
    required("pod_sets", Json),
    sa.Column("max_seconds", sa.Integer),
    sa.Column("deadline_seconds", sa.Integer),
    sa.Column("queue_seconds", sa.Integer),
    sa.Column("reserved_start", Json),
    required("wishes", Json, server_default="{}"),
    required("needs", Json, server_default="[]"),
    sa.Column("cluster_queue", sa.Text),
    required("state", sa.Text),
    required("reason", AnyText),
    required("message", AnyText),
    sa.Column("stop", Json),
    sa.Column("search", Json),
    required("setbacks", Json),
    required("evictions", Json),
    required("timing", Json),
    sa.Column("final_status", Json),
    sa.Column("ended_at", Time),
    required("closed", sa.Boolean),
    sa.Column("verdict", Json),
    sa.Column("lowered_from", sa.Integer),
    sa.Column("subscription", Json),
    sa.Index("workloads_subscribed", "namespace", postgresql_where=sa.text("NOT closed AND subscription IS NOT NULL")),
    sa.Index("workloads_unsuccessful", "id", postgresql_where=sa.text("state IN ('failed', 'deleted')")),
    sa.Index("workloads_open_by_name", "namespace", "name", unique=True, postgresql_where=sa.text("NOT closed")),
    sa.Index("workloads_open_by_queue", "cluster_queue", postgresql_where=sa.text("NOT closed")),
    sa.Index("workloads_by_job", "namespace", "job_name"),
    sa.Index("workloads_by_source", "source_uid"),
    sa.Index("workloads_by_name", "namespace", "name"),
    sa.Index("workloads_by_end", "ended_at", postgresql_where=sa.text("ended_at IS NOT NULL")),
    # The submitter is cut short, since a row that is too long for an index could not be stored.
    sa.Index(
        "workloads_finished_by_submitter",
        "namespace",
        sa.text("\"left\"(COALESCE(submitter, ''::text), 200)"),
        "ended_at",
        postgresql_where=sa.text("state IN ('succeeded', 'failed')"),
    ),
    sa.Index(
        "workloads_closed_by_label",
        "labels",
        sa.text("(ARRAY[local_queue, cluster_queue])"),
        sa.text("(ARRAY[submitter])"),
        postgresql_using="gin",
        postgresql_where=sa.text("closed"),
    ),
    # It is there only if Postgres has the extension pg_trgm.
    sa.Index(
        "workloads_closed_by_word",
        sa.literal_column(SEARCHED_WORDS).label("words"),
        postgresql_using="gin",
        postgresql_ops={"words": "hub.gin_trgm_ops"},
        postgresql_where=sa.text("closed"),
    ),
    # A list of the history reads this alone, unless it is by label or queue.
    sa.Index(
        "workloads_closed_by_age",
        "submitted_at",
        "arrival",
        postgresql_include=["id", "namespace", "name", "job_kind", "job_name", "submitter", "cluster_queue", "state"],
        postgresql_where=sa.text("closed"),
    ),
)

reservations = sa.Table(
    "reservations",
    metadata,
    sa.Column("id", Id, primary_key=True),
    workload_id(),
    required("cluster_queue", sa.Text),
    sa.Column("admission_check", AnyText),
    required("assignments", Json),
    required("reserved_at", Time),
    sa.Column("admitted_at", Time),
    sa.Column("released_at", Time),
    sa.Index(
        "reservations_held_by_workload",
        "workload_id",
        unique=True,
        postgresql_where=sa.text("released_at IS NULL"),
    ),
)

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("id", AnyText, primary_key=True),
    workload_id(),
    required("reservation_id", Id, sa.ForeignKey("reservations.id", ondelete="CASCADE"), index=True),
    required("number", sa.Integer),
    required("worker", AnyText),
    required("assigned_at", Time),
    sa.Column("started_at", Time, index=True),
    sa.Column("ended_at", Time),
    sa.Column("outcome", sa.Text),
    required("message", AnyText),
    required("queued", sa.Boolean, server_default=sa.false()),
    required("awaits_create", sa.Boolean, server_default=sa.false()),
    required("requests", Json, server_default="[]"),
    sa.Column("unseen_since", Time),
    required("settled", sa.Boolean, server_default=sa.false()),
    sa.Column("charged_queue", sa.Text),  # The LocalQueue. The job may be moved to another afterwards.
    sa.Index("attempts_unsettled", "ended_at", postgresql_where=sa.text("NOT settled")),
    sa.Index("attempts_live_by_workload", "workload_id", unique=True, postgresql_where=sa.text("ended_at IS NULL")),
)

transitions = sa.Table(
    "transitions",
    metadata,
    serial(),
    workload_id(),
    required("at", Time),
    required("state", sa.Text),
    required("reason", AnyText),
    required("message", AnyText),
    sa.Column("attempt_id", AnyText),
)

cluster_queues = sa.Table(
    "cluster_queues",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("cohort", sa.Text),
    required("active", sa.Boolean),
    required("reason", sa.Text),
    required("message", AnyText),
    required("quotas", Json),
)

local_queue_usage = sa.Table(
    "local_queue_usage",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("consumed", Json),
    required("score", sa.Double),
    required("sampled_at", Time),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text),
    required("reason", sa.Text),
    required("message", AnyText),
    sa.Column("fingerprint", sa.Text),
    required("failed_attempts", sa.Integer),
    sa.Column("next_attempt_at", Time),
    sa.Column("identity", AnyText),
)

connection_changes = sa.Table(
    "connection_changes",
    metadata,
    serial(),
    required("worker", sa.Text, index=True),
    required("at", Time, index=True),
    required("reason", sa.Text),
    required("message", AnyText),
    required("failed_attempts", sa.Integer),
)

collections = sa.Table(
    "collections",
    metadata,
    serial(),
    required("at", Time, index=True),
    required("worker", sa.Text),
    required("kind", sa.Text),
    required("namespace", AnyText),
    required("name", AnyText),
    required("uid", AnyText),
)

outages = sa.Table(
    "outages",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    required("since", Time),
    required("seconds", sa.Double),
    required("fate", sa.Text),
    required("has_lasted", sa.Boolean, server_default=sa.false()),
)

orders = sa.Table(
    "orders",
    metadata,
    sa.Column("id", Id, primary_key=True),
    required("action", sa.Text),
    required("subject", AnyText),
    required("user", AnyText),
    required("placed_at", Time, index=True),
    sa.Column("taken_at", Time),
    sa.Column("result", Json),
)

audits = sa.Table(
    "audits",
    metadata,
    serial(),
    required("at", Time),
    required("place", sa.Text),
    required("cluster_queue", AnyText),
    required("message", AnyText),
)
