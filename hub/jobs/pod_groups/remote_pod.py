"""The Pod that a worker gets. It is made with a scheduling gate, so that a create alone starts nothing."""

import zlib

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import PODS
from hub.jobs.edits.forwarding import edit_patch, live_values, record_of
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.paths import descend
from hub.jobs.pod_groups.member import Member
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.pods.gates import gates_without
from hub.jobs.remote.carried_metadata import carried
from hub.jobs.remote.dropped_fields import dropped_fields
from hub.jobs.remote.remote_job import changed_pods, fits_a_label, naming_dropped
from hub.jobs.start import avoid, steer

_PARTS = ("initContainers", "containers")
_INSTANCE = "app.kubernetes.io/instance"


def remote_pod(member: Member, origin: str, attempt: str, pod_set_info: PodSetInfo, *, queued: bool) -> Json:
    meta, template, workload = member.meta, member.template(), member.workload_key.name
    labels = carried(meta.labels) | {keys.ORIGIN: origin, keys.ATTEMPT: attempt, keys.POD_SET: member.role}
    if meta.controller and _INSTANCE in meta.labels:
        labels[_INSTANCE] = meta.labels[_INSTANCE]  # It is from a template, and Services select by it.
    annotations = carried(meta.annotations) | {
        keys.PREBUILT_WORKLOAD: workload,
        keys.MANAGER_UID: meta.uid,
        keys.AS_SENT: record_of(live_values(POD, member.manifest())),
        keys.IMAGES_AS_SENT: _images_digest(template["spec"]),
    }
    if queued:
        # With this Kueue sets no finalizer, which would keep a deleted Pod until its namesake had replaced it.
        annotations[keys.SUSPENDING_PARENT] = keys.HUB
        labels |= {keys.PREBUILT_WORKLOAD: workload} if fits_a_label(workload) else {}
    copy = new_object(PODS, meta.name, meta.namespace, spec=template["spec"])
    copy["metadata"] |= {"labels": labels, "annotations": annotations}
    copy["spec"]["schedulingGates"] = [{"name": keys.RELEASE_GATE}]
    steer(copy, pod_set_info)
    if pod_set_info.avoided_hosts:
        avoid(copy, copy, pod_set_info.avoided_hosts)
    return copy


def release_patch(gates: tuple[str, ...]) -> Json:
    others = gates_without(gates, keys.RELEASE_GATE)
    return {"metadata": {"annotations": {keys.RELEASED: "true"}}, "spec": {"schedulingGates": others}}


def difference(sent: Json, stored: Json) -> str | None:
    """Why the Pod that a worker has stored must not run."""
    ours, theirs = (each["metadata"].get("labels") or {} for each in (sent, stored))
    if any(ours[key] != theirs.get(key) for key in (keys.ORIGIN, keys.ATTEMPT)):
        return "a policy there changed the hub's labels"
    if changed := changed_pods(sent["spec"], stored["spec"]):
        return f"a policy there changed {changed}"
    return naming_dropped(dropped_fields(sent, Job.of(POD, stored)))


def pod_edit_patch(member: Member, copy: Member) -> Json | None:
    """What the copy lacks of the edits to the manager's Pod. A list is replaced whole, so it is for this version."""
    pod, remote = member.manifest(), copy.manifest()
    patch = edit_patch(Job.of(POD, pod), Job.of(POD, remote)) or {}
    if (digest := _images_digest(pod["spec"])) != copy.meta.annotations.get(keys.IMAGES_AS_SENT):
        descend(patch, "metadata.annotations")[keys.IMAGES_AS_SENT] = digest
        for part in filter(remote["spec"].get, _PARTS):
            images = {each["name"]: each["image"] for each in pod["spec"].get(part) or ()}
            edited = [each | {"image": images.get(each["name"], each["image"])} for each in remote["spec"][part]]
            descend(patch, "spec")[part] = edited
    return patch or None


def _images_digest(pod_spec: Json) -> str:
    images = (each.get("image", "") for part in _PARTS for each in pod_spec.get(part) or ())
    return str(zlib.crc32(" ".join(images).encode()))
