"""The private tables of notifications. None of them has an address."""

from enum import StrEnum

import sqlalchemy as sa

from hub.store.db.columns import AnyText, Id, Json, Time, metadata, required


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    EXPIRED = "expired"


# In these tables, what concerns a ClusterQueue's budget or a worker has the namespace ''. A choice is `by_admin` if a
# ClusterQueue, a worker or the configuration has made it, so that the receiver's list of namespaces does not apply.
outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", Id, primary_key=True),
    required("number", sa.BigInteger, sa.Identity()),
    required("receiver", sa.Text),
    required("namespace", sa.Text),
    required("by_admin", sa.Boolean),
    sa.Column("job_kind", sa.Text),
    required("event", sa.Text),
    required("at", Time),
    required("subject", AnyText),
    required("text", AnyText),
    required("details", Json),
    required("state", sa.Text, server_default=DeliveryState.PENDING.value),
    required("tries", sa.Integer, server_default="0"),
    sa.Column("error", sa.Text),
    sa.Column("finished_at", Time, index=True),
    sa.Index("outbox_pending", "receiver", "namespace", "number", postgresql_where=sa.text("state = 'pending'")),
    sa.Index("outbox_given_up", "finished_at", postgresql_where=sa.text("state IN ('refused', 'expired')")),
)

receivers = sa.Table(
    "receivers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("version", sa.Text),
    sa.Column("format", sa.Text),
    sa.Column("namespaces", Json),
    sa.Column("problem", sa.Text),
    required("checked_at", Time),
    required("failures", sa.Integer, server_default="0"),
    sa.Column("error", sa.Text),
    sa.Column("next_try_at", Time),
)


def _recipient_as_key() -> list[sa.Column[str] | sa.Column[bool]]:
    texts = [sa.Column(name, sa.Text, primary_key=True) for name in ("namespace", "receiver")]
    return [*texts, sa.Column("by_admin", sa.Boolean, primary_key=True)]


# The latest wait of a workload or a submission of which a receiver was told.
told_waits = sa.Table(
    "told_waits", metadata, sa.Column("id", Id, primary_key=True), *_recipient_as_key(), required("since", Time)
)

# Who wants to hear if a submission ends in that way. It has no foreign key, whose check could hold up a commit.
followers = sa.Table(
    "followers",
    metadata,
    sa.Column("submission_id", Id, primary_key=True),
    *_recipient_as_key(),
    sa.Column("ending", sa.Text, primary_key=True),
    required("renewed_at", Time),
    required("is_told", sa.Boolean),
)
