"""A job's row never says how it is doing. Its group does, so that a million are counted or cancelled in one row."""

from enum import StrEnum

import sqlalchemy as sa

from hub.store.db.columns import AnyText, Id, Json, Time, metadata, required, serial


class Phase(StrEnum):
    """Of a submission. Until it is sealed, nothing counts or shows its jobs."""

    RECEIVING = "receiving"
    ABANDONED = "abandoned"
    SEALED = "sealed"
    ANNOUNCED = "announced"
    """A leader has heard of it."""


submissions = sa.Table(
    "submissions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    required("name", sa.Text),
    required("submitter", AnyText),
    required("home", sa.Text),
    required("caller", Json),
    required("fingerprint", sa.Text),
    required("phase", sa.Text),
    required("received", sa.Integer),
    required("submitted_at", Time),
    sa.Column("max_running", sa.Integer),
    # A rerun of some of a submission's jobs has the same name, and counts as part of it. This is the first one's id.
    sa.Column("rerun_of", Id, index=True),
    sa.Index(
        "submissions_by_name",
        "name",
        "submitter",
        "home",
        unique=True,
        postgresql_where=sa.text("phase != 'abandoned'"),
    ),
    sa.Index("submissions_unannounced", "phase", postgresql_where=sa.text("phase != 'announced'")),
)

# A group is a "lot" in the released schema.
groups = sa.Table(
    "lots",
    metadata,
    serial(),
    required("submission_id", Id, sa.ForeignKey("submissions.id", ondelete="CASCADE"), index=True),
    required("namespace", sa.Text),
    required("job_kind", sa.Text),
    required("local_queue", sa.Text),
    sa.Column("priority_class", sa.Text),
    required("priority", sa.Integer),
    required("shape", sa.Text),
    required("state", sa.Text),
    sa.Column("cluster_queue", sa.Text),
    required("message", AnyText),
    required("jobs", sa.Integer),
    required("changed_at", Time),
    required("dependencies", sa.Text, server_default=""),
    required("on_hold", sa.Boolean, server_default=sa.false()),
    sa.Column("verdict", Json),
)

# It has no foreign key, whose check would cost more than the rest of an insert.
backlog = sa.Table(
    "backlog",
    metadata,
    sa.Column("lot_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    required("name", sa.Text(collation="C"), index=True),
    required("manifest", sa.Text),
    sa.Column("refusal", AnyText),
    # The id of the job that this one runs again.
    sa.Column("replaces", Id),
)

# How many jobs a submission had, since their rows and records go in time.
submission_sizes = sa.Table(
    "submission_sizes",
    metadata,
    sa.Column("submission_id", Id, sa.ForeignKey("submissions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("job_kind", sa.Text, primary_key=True),
    required("jobs", sa.Integer),
)

# By the id that a job has in the backlog, and then as a workload. Unlike jsonb, json keeps the columns' order.
parameters = sa.Table("parameters", metadata, sa.Column("id", Id, primary_key=True), required("parameters", sa.JSON))

# Each job as the manager had it, so that it can run again.
manifests = sa.Table(
    "manifests",
    metadata,
    sa.Column("workload_id", Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    required("manifest", sa.Text),
)

# A job that has been run again no longer counts for or against its submission.
reruns = sa.Table(
    "reruns",
    metadata,
    sa.Column("workload_id", Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    required("rerun_id", Id),
)

is_submitted = submissions.c.phase.in_([Phase.SEALED.value, Phase.ANNOUNCED.value])
