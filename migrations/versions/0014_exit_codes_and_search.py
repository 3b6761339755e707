"""Exit codes, and the indexes by which jobs are listed and searched."""

revision = "0014"
down_revision = "0013"
usable_from = "0007"


def upgrade() -> None:
    pass
