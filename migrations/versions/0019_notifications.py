"""The outbox of notifications."""

revision = "0019"
down_revision = "0018"
usable_from = "0007"


def upgrade() -> None:
    pass
