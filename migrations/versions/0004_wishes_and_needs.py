"""Which workers a job asks for, and what it names."""

from alembic import op

revision = "0004"
down_revision = "0003"

CHANGES = """
ALTER TABLE hub.workloads ADD COLUMN wishes jsonb NOT NULL DEFAULT '{}';
ALTER TABLE hub.workloads ADD COLUMN needs jsonb NOT NULL DEFAULT '[]';
"""


def upgrade() -> None:
    op.execute(CHANGES)
