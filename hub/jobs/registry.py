"""The kinds of job that the hub queues."""

from hub.api.meta import Owner
from hub.jobs.batch import BATCH_JOB
from hub.jobs.kind import JobKind

JOB_KINDS = {kind.resource.kind: kind for kind in (BATCH_JOB,)}


def kind_of(owner: Owner | None) -> JobKind | None:
    kind = JOB_KINDS.get(owner.kind) if owner else None
    return kind if owner and kind and owner.is_a(kind.resource) else None
