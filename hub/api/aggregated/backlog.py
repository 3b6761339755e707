"""The aggregated API of the backlog. Any user may call it, and it does what they could do to the jobs themselves."""

from enum import StrEnum

from hub.api import keys
from hub.api.resources import Resource

GROUP = f"backlog.{keys.HUB}"
VERSION = "v1"

PARTS = Resource(GROUP, VERSION, "SubmissionPart", "submissionparts")
RERUN_PLANS = Resource(GROUP, VERSION, "RerunPlan", "rerunplans", namespaced=True)
KEPT_MANIFESTS = Resource(GROUP, VERSION, "KeptManifest", "keptmanifests", namespaced=True)
CHANGES = Resource(GROUP, VERSION, "BacklogChange", "backlogchanges", namespaced=True)
JOB_CHANGES = Resource(GROUP, VERSION, "JobChange", "jobchanges", namespaced=True)
"""A kind of its own, since an older hub would ignore a BacklogChange's selector and change too much."""

PAST_THE_BACKLOG = "ffffffff-ffff-ffff-ffff-ffff7fffffff"
"""As a JobChange's `continue`, it changes nothing and only lists the jobs on the manager."""
MOST_NAMES = 1000
JOB_NAME = r"^([A-Za-z][-A-Za-z0-9.]{0,252}/)?[a-z0-9][-a-z0-9.]{0,252}$"


class Action(StrEnum):
    CANCEL = "cancel"
    PRIORITIZE = "prioritize"
    RETRY = "retry"
    HOLD = "hold"
    RELEASE = "release"
    LIMIT = "limit"


FIRST_ACTIONS = (Action.CANCEL, Action.PRIORITIZE, Action.RETRY)
"""Those of a BacklogChange."""


class Why(StrEnum):
    """What there is to say of some of the chosen jobs."""

    NOT_FOUND = "NotFound"
    AMBIGUOUS = "Ambiguous"
    FORBIDDEN = "Forbidden"
    CLASS_NOT_ALLOWED = "PriorityClassNotAllowed"
    OF_A_SERVICE = "OfAService"
    FINISHED = "Finished"
    STARTED = "Started"
    ON_HOLD = "OnHold"
    NOT_ON_HOLD = "NotOnHold"
    DEACTIVATED = "Deactivated"
    RESTORED = "Restored"
    REFUSED = "Refused"


class Skip(StrEnum):
    """Why a job is not run again."""

    NOT_ENDED = "NotEnded"
    NOT_FAILED = "NotFailed"
    REFUSED = "Refused"
    NAME_IN_USE = "NameInUse"
    SUPERSEDED = "Superseded"
    NOT_KEPT = "NotKept"
