"""The private tables of prices and budgets. The leader writes them in the cycle's commit."""

import sqlalchemy as sa

from hub.store.db.columns import Time, key_columns, metadata, required

prices = sa.Table(
    "prices",
    metadata,
    *key_columns(source=sa.Text, name=sa.Text, resource=sa.Text),
    sa.Column("since", Time, primary_key=True),
    sa.Column("until", Time),
    required("price", sa.Numeric),
)

# In both of these, a ClusterQueue has the namespace ''.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    *key_columns(namespace=sa.Text, queue=sa.Text, measure=sa.Text),
    required("amount", sa.Numeric),
)

budgets = sa.Table(
    "budgets",
    metadata,
    *key_columns(namespace=sa.Text, queue=sa.Text, measure=sa.Text, period=sa.Text),
    *(required(name, sa.Numeric) for name in ("amount", "spent", "per_hour")),
    *(required(name, sa.Text) for name in ("action", "state", "message", "alerted")),
    *(required(name, Time) for name in ("period_start", "renews_at", "counted_at")),
    sa.Column("runs_out_at", Time),
)
