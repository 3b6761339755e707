"""The private tables of prices and budgets. The leader writes them in the cycle's commit."""

import sqlalchemy as sa

from hub.store.db.columns import Time, metadata, required


def _texts_as_key(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


prices = sa.Table(
    "prices",
    metadata,
    *_texts_as_key("source", "name", "resource"),
    sa.Column("since", Time, primary_key=True),
    sa.Column("until", Time),
    required("price", sa.Numeric),
)

# In both of these, a ClusterQueue has the namespace ''.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    *_texts_as_key("namespace", "queue", "measure"),
    required("amount", sa.Numeric),
)

budgets = sa.Table(
    "budgets",
    metadata,
    *_texts_as_key("namespace", "queue", "measure", "period"),
    *(required(name, sa.Numeric) for name in ("amount", "spent", "per_hour")),
    *(required(name, sa.Text) for name in ("action", "state", "message", "alerted")),
    *(required(name, Time) for name in ("period_start", "renews_at", "counted_at")),
    sa.Column("runs_out_at", Time),
)
