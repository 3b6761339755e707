"""Workloads that hold quota before they are admitted, and their search for a worker."""

from alembic import op

revision = "0002"
down_revision = "0001"

CHANGES = """
ALTER TABLE hub.workloads ADD COLUMN search jsonb;
ALTER TABLE hub.attempts ADD COLUMN queued boolean NOT NULL DEFAULT false;
ALTER TABLE hub.attempts ADD COLUMN awaits_create boolean NOT NULL DEFAULT false;
ALTER TABLE hub.reservations ADD COLUMN admitted_at timestamptz;
UPDATE hub.reservations SET admitted_at = reserved_at;

CREATE OR REPLACE VIEW report.cluster_queues AS
SELECT q.name,
       count(*) FILTER (WHERE w.state IN ('pending', 'inadmissible')) AS pending,
       count(*) FILTER (WHERE w.state IN ('reserved', 'admitted', 'running', 'stopping')) AS admitted,
       q.active, q.reason, q.message, q.cohort,
       count(*) FILTER (WHERE w.state = 'reserved') AS reserved
FROM hub.cluster_queues q
LEFT JOIN hub.workloads w ON w.cluster_queue = q.name AND NOT w.closed
GROUP BY q.name;
"""


def upgrade() -> None:
    op.execute(CHANGES)
