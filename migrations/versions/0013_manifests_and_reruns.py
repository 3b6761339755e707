"""What is kept of a job so that it can run again, and a submission's counts."""

revision = "0013"
down_revision = "0012"
usable_from = "0007"


def upgrade() -> None:
    pass
