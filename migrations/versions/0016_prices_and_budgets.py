"""Prices over time, what each queue has spent by day, and how its budgets stand."""

from alembic import op

revision = "0016"
down_revision = "0015"
usable_from = "0007"

TABLES = """
CREATE TABLE hub.prices (
    source text,
    name text,
    resource text,
    since timestamptz,
    until timestamptz,
    price numeric NOT NULL,
    PRIMARY KEY (source, name, resource, since)
);

CREATE TABLE hub.spending (
    day date,
    namespace text,
    queue text,
    measure text,
    amount numeric NOT NULL,
    PRIMARY KEY (day, namespace, queue, measure)
);

CREATE TABLE hub.budgets (
    namespace text,
    queue text,
    measure text,
    period text,
    amount numeric NOT NULL,
    spent numeric NOT NULL,
    per_hour numeric NOT NULL,
    action text NOT NULL,
    state text NOT NULL,
    message text NOT NULL,
    alerted text NOT NULL,
    period_start timestamptz NOT NULL,
    renews_at timestamptz NOT NULL,
    counted_at timestamptz NOT NULL,
    runs_out_at timestamptz,
    PRIMARY KEY (namespace, queue, measure, period)
);

ALTER TABLE hub.workloads ADD COLUMN lowered_from integer;
"""

VIEWS = """
CREATE VIEW report.prices AS
SELECT CASE source WHEN 'flavor' THEN name END AS flavor, CASE source WHEN 'offer' THEN name END AS cluster,
       resource, trim_scale(price) AS price, since, until
FROM hub.prices WHERE until IS NULL OR since < until;

CREATE VIEW report.budgets AS
SELECT CASE namespace WHEN '' THEN 'ClusterQueue' ELSE 'LocalQueue' END AS kind, nullif(namespace, '') AS namespace,
       queue, measure, period, trim_scale(amount) AS budget,
       trim_scale(round(
           spent + per_hour * greatest(0, extract(epoch FROM least(now(), renews_at) - counted_at))::numeric / 3600, 9
       )) AS spent,
       trim_scale(round(per_hour, 9)) AS per_hour, state, action, period_start, renews_at, runs_out_at,
       nullif(message, '') AS message
FROM hub.budgets;
"""

# The key "" is the view's own comment.
COMMENTS = {
    "prices": {
        "": "One row for each price that has held. The price of an offer goes before that of a flavor",
        "flavor": "The ResourceFlavor that has the price; null for an offer",
        "cluster": "The worker whose offers have the price; null for a flavor",
        "resource": "Such as cpu, memory or nvidia.com/gpu",
        "price": "For an hour of one core, device, or GiB for bytes",
        "since": "When the leader took it up",
        "until": "When it ceased to hold; null if it holds now",
    },
    "budgets": {
        "": "One row for each budget, in its present period",
        "kind": "ClusterQueue or LocalQueue",
        "namespace": "The namespace of a LocalQueue; else null",
        "queue": "The name of the queue",
        "measure": "The resource whose hours it counts, or cost for money",
        "period": "day, week or month",
        "budget": "In money, or in hours of one core, device, or GiB for bytes",
        "spent": "In this period until now, in the same unit",
        "per_hour": "What the running jobs add to that in an hour",
        "state": "within, nearly_spent or spent",
        "action": "What it does once it is spent: Hold, Warn, LowerPriority or Stop",
        "period_start": "When this period began, at midnight UTC",
        "renews_at": "When the next period begins",
        "runs_out_at": "At the faster of per_hour and the mean of this period; null if it lasts, or is spent",
        "message": "The figures when it became nearly spent or spent; else null",
    },
}


def upgrade() -> None:
    op.execute(TABLES)
    op.execute(VIEWS)
    for view, comments in COMMENTS.items():
        for column, comment in comments.items():
            subject = f'COLUMN report.{view}."{column}"' if column else f"VIEW report.{view}"
            op.execute(f"COMMENT ON {subject} IS '{comment}'")
