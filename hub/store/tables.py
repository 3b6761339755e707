"""The private tables. Migrations create them; a test checks that the two agree.

Amounts inside JSON columns are whole thousandths, which jsonb keeps as exact numerics.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

SCHEMA = "hub"
metadata = sa.MetaData(schema=SCHEMA)

_Id = sa.Uuid(as_uuid=False)
_Time = sa.DateTime(timezone=True)
_Json = JSONB(none_as_null=True)


class _Text(sa.TypeDecorator[str]):
    """Users and workers can put NUL in a message. Postgres would refuse it, and with it the batch."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


def _required(name: str, type_: Any, *extras: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *extras, nullable=False, **options)


def _serial() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def _workload_id() -> sa.Column[str]:
    return _required("workload_id", _Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), index=True)


lease = sa.Table(
    "lease",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _required("token", _Id, unique=True),
    _required("holder", sa.Text),
    _required("expires_at", _Time),
)

settings = sa.Table("settings", metadata, sa.Column("name", sa.Text, primary_key=True), _required("value", sa.Text))

workloads = sa.Table(
    "workloads",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    _required("namespace", sa.Text),
    _required("name", sa.Text),
    _required("source_uid", sa.Text),
    sa.Column("job_kind", sa.Text),
    sa.Column("job_name", sa.Text),
    sa.Column("submitter", _Text),
    _required("submitted_at", _Time),
    _required("queued_at", _Time),
    _required("arrival", sa.BigInteger),
    _required("labels", _Json),
    _required("local_queue", _Text),
    _required("priority", sa.Integer),
    sa.Column("priority_class", _Json),
    _required("pod_sets", _Json),
    sa.Column("max_seconds", sa.Integer),
    _required("wishes", _Json, server_default="{}"),
    _required("needs", _Json, server_default="[]"),
    sa.Column("cluster_queue", sa.Text),
    _required("state", sa.Text),
    _required("reason", _Text),
    _required("message", _Text),
    sa.Column("stop", _Json),
    sa.Column("search", _Json),
    _required("setbacks", _Json),
    _required("evictions", _Json),
    _required("timing", _Json),
    sa.Column("final_status", _Json),
    sa.Column("ended_at", _Time),
    _required("closed", sa.Boolean),
    sa.Index("workloads_open_by_name", "namespace", "name", unique=True, postgresql_where=sa.text("NOT closed")),
    sa.Index("workloads_open_by_queue", "cluster_queue", postgresql_where=sa.text("NOT closed")),
    sa.Index("workloads_by_job", "namespace", "job_name"),
    sa.Index("workloads_by_source", "source_uid"),
)

reservations = sa.Table(
    "reservations",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    _workload_id(),
    _required("cluster_queue", sa.Text),
    sa.Column("admission_check", _Text),
    _required("assignments", _Json),
    _required("reserved_at", _Time),
    sa.Column("admitted_at", _Time),
    sa.Column("released_at", _Time),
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
    sa.Column("id", _Text, primary_key=True),
    _workload_id(),
    _required("reservation_id", _Id, sa.ForeignKey("reservations.id", ondelete="CASCADE"), index=True),
    _required("number", sa.Integer),
    _required("worker", _Text),
    _required("assigned_at", _Time),
    sa.Column("started_at", _Time),
    sa.Column("ended_at", _Time),
    sa.Column("outcome", sa.Text),
    _required("message", _Text),
    _required("queued", sa.Boolean, server_default=sa.false()),
    _required("awaits_create", sa.Boolean, server_default=sa.false()),
    sa.Index("attempts_live_by_workload", "workload_id", unique=True, postgresql_where=sa.text("ended_at IS NULL")),
)

transitions = sa.Table(
    "transitions",
    metadata,
    _serial(),
    _workload_id(),
    _required("at", _Time),
    _required("state", sa.Text),
    _required("reason", _Text),
    _required("message", _Text),
    sa.Column("attempt_id", _Text),
)

cluster_queues = sa.Table(
    "cluster_queues",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("cohort", sa.Text),
    _required("active", sa.Boolean),
    _required("reason", sa.Text),
    _required("message", _Text),
    _required("quotas", _Json),
)

local_queue_usage = sa.Table(
    "local_queue_usage",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _required("consumed", _Json),
    _required("score", sa.Double),
    _required("sampled_at", _Time),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text),
    _required("reason", sa.Text),
    _required("message", _Text),
    sa.Column("fingerprint", sa.Text),
    _required("failed_attempts", sa.Integer),
    sa.Column("next_attempt_at", _Time),
    sa.Column("identity", _Text),
)

connection_changes = sa.Table(
    "connection_changes",
    metadata,
    _serial(),
    _required("worker", sa.Text, index=True),
    _required("at", _Time),
    _required("reason", sa.Text),
    _required("message", _Text),
    _required("failed_attempts", sa.Integer),
)

collections = sa.Table(
    "collections",
    metadata,
    _serial(),
    _required("at", _Time),
    _required("worker", sa.Text),
    _required("kind", sa.Text),
    _required("namespace", _Text),
    _required("name", _Text),
    _required("uid", _Text),
)

outages = sa.Table(
    "outages",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    _required("since", _Time),
    _required("seconds", sa.Double),
    _required("fate", sa.Text),
)

orders = sa.Table(
    "orders",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    _required("action", sa.Text),
    _required("subject", _Text),
    _required("user", _Text),
    _required("placed_at", _Time, index=True),
    sa.Column("taken_at", _Time),
    sa.Column("result", _Json),
)

audits = sa.Table(
    "audits",
    metadata,
    _serial(),
    _required("at", _Time),
    _required("place", sa.Text),
    _required("cluster_queue", _Text),
    _required("message", _Text),
)
