"""The aggregated API by which operators give orders. RBAC on the manager decides who may."""

from hub.api import keys
from hub.api.resources import Resource

GROUP = f"operations.{keys.HUB}"
VERSION = "v1"

FORGET_WORKER = Resource(GROUP, VERSION, "WorkerWriteOff", "workerwriteoffs")
FORGET_ATTEMPT = Resource(GROUP, VERSION, "AttemptWriteOff", "attemptwriteoffs")
COLLECT_GARBAGE = Resource(GROUP, VERSION, "GarbageCollection", "garbagecollections")
PREVIEW_GARBAGE = Resource(GROUP, VERSION, "GarbageReview", "garbagereviews")
RELEASE_BRAKE = Resource(GROUP, VERSION, "BrakeRelease", "brakereleases")
RELEASE_BACKLOG = Resource(GROUP, VERSION, "BacklogRelease", "backlogreleases")

OPERATIONS = {
    each.plural: each
    for each in (FORGET_WORKER, FORGET_ATTEMPT, COLLECT_GARBAGE, PREVIEW_GARBAGE, RELEASE_BRAKE, RELEASE_BACKLOG)
}
