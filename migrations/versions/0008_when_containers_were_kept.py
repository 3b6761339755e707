"""When a container was kept. Pods are kept as they are deleted, and the latest take the place of the earliest."""

from alembic import op

revision = "0008"
down_revision = "0007"
usable_from = "0007"

COMMENTS = {
    "VIEW report.exit_codes": "One row for each container of an attempt, once its pod or its job has left the worker",
    "COLUMN report.workloads.reason": "The cause, as one word. While running: Started, or such as ImagePullBackOff",
}


def upgrade() -> None:
    op.execute("ALTER TABLE hub.containers ADD COLUMN kept_at timestamptz NOT NULL DEFAULT now()")
    for subject, comment in COMMENTS.items():
        op.execute(f"COMMENT ON {subject} IS '{comment}'")
