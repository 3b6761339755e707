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


class Action(StrEnum):
    CANCEL = "cancel"
    PRIORITIZE = "prioritize"
    RETRY = "retry"
