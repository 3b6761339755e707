"""Costs and waste."""

revision = "0017"
down_revision = "0016"
usable_from = "0007"


def upgrade() -> None:
    pass
