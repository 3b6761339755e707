"""The time limits that come from a job's deadline and from its queue, and a waiting workload's reserved start."""

from alembic import op

revision = "0009"
down_revision = "0008"
usable_from = "0007"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE hub.workloads
            ADD COLUMN deadline_seconds integer,
            ADD COLUMN queue_seconds integer,
            ADD COLUMN reserved_start jsonb
        """
    )
