"""The Service that a Pod of a StatefulSet or a LeaderWorkerSet names as its subdomain, and so finds its peers by.

As a rule a worker must have that Service. The webhook leaves a note on the Pod in the two cases where it need not.
"""

from collections.abc import Mapping

import orjson

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import SERVICES
from hub.jobs.pod_groups.member import Member
from hub.jobs.pods.references import ObjectRef

ABSENT = "absent"
"""The manager has no such Service either, so the Pod's author does without it."""


def note_of_a_set(name: str, selector: Mapping[str, str]) -> str:
    """A LeaderWorkerSet's controller makes the Service on the manager, and the hub makes it on the worker."""
    return orjson.dumps({"name": name, "selector": selector}).decode()


def service_to_make(member: Member) -> Json | None:
    if (note := member.meta.annotations.get(keys.SUBDOMAIN_SERVICE, ABSENT)) == ABSENT:
        return None
    wanted = orjson.loads(note)
    spec = {"clusterIP": "None", "selector": wanted["selector"], "publishNotReadyAddresses": True}
    return {"metadata": {"name": wanted["name"]}, "spec": spec}


def copied_if_it_exists(member: Member) -> list[ObjectRef]:
    """One `kubectl apply` may bring the Service a moment after the first Pod."""
    is_absent = member.says(keys.SUBDOMAIN_SERVICE, ABSENT)
    return [ObjectRef(SERVICES.kind, member.pod_set.pod_spec.get("subdomain", ""), optional=True)] if is_absent else []
