"""Samples of GPU use."""

revision = "0018"
down_revision = "0017"
usable_from = "0007"


def upgrade() -> None:
    pass
