"""Figures of queues and waits."""

revision = "0015"
down_revision = "0014"
usable_from = "0007"


def upgrade() -> None:
    pass
