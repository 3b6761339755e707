"""Makes one job of a lone Pod, or of the Pods of a group, so that all that decides sees them as any other job."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import orjson
from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from hub.api import keys
from hub.api.extensions.annotations import Hold
from hub.api.meta import Meta, timestamp
from hub.api.model import Json
from hub.api.resources import Key
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups.member import Member
from hub.jobs.pod_groups.mirror import ending_of
from hub.jobs.pod_groups.result import result_status
from hub.jobs.start import Grants, conflict


class _Awaited(BaseModel):
    name: str
    count: PositiveInt
    template: Json


_AWAITED = TypeAdapter(list[_Awaited])


@dataclass(frozen=True)
class PodJob(Job):
    members: tuple[Member, ...] = ()
    """The oldest first."""
    excess: tuple[Member, ...] = ()
    """Members that would make the group larger than it says it is."""

    @property
    def group(self) -> str | None:
        return self.members[0].group

    @property
    def objects(self) -> tuple[Meta, ...]:
        return tuple(member.meta for member in self.members)

    @cached_property
    def workload_key(self) -> Key:
        return self.members[0].workload_key

    def conflict(self, grants: Grants) -> str | None:
        steered = (member for member in self.unstarted if member.role in grants)
        return next(filter(None, (conflict(each.template(), grants[each.role][1]) for each in steered)), None)

    # On the manager.

    @cached_property
    def unstarted(self) -> tuple[Member, ...]:
        """Those that wait to run."""
        excess = {member.meta.uid for member in self.excess}
        return tuple(m for m in self.members if m.is_runnable and not m.started_by and m.meta.uid not in excess)

    @property
    def is_serving(self) -> bool:
        return _is_serving(self.members)

    @property
    def holds_up_a_deletion(self) -> bool:
        return any(member.is_held and member.meta.deleting for member in self.members)

    @property
    def shows_its_end(self) -> bool:
        """A restored manager may have too few of a group's Pods for them to add up to a result."""
        return not any(member.is_runnable for member in self.members)

    def endings(self) -> Json:
        """By UID. From these a restored manager's Pods are shown as ended again."""
        return {member.meta.uid: ending_of(member.status()) for member in self.members if member.has_ended}

    def lacks_an_end_of(self, remote: "PodJob") -> bool:
        """Whether one of its copies has ended by itself, and the manager does not show that yet."""
        ended = (remote.copy_of(member) for member in self.members if member.is_runnable)
        return any(copy and copy.has_ended and not copy.meta.deleting for copy in ended)

    # On a worker.

    def copy_of(self, original: Member) -> Member | None:
        """A create that arrives late can make a second one, which is not this."""
        copy = self._by_original.get(original.meta.uid)
        return copy if copy and original.meta.annotations.get(keys.REMOTE_UID, copy.meta.uid) == copy.meta.uid else None

    @cached_property
    def _by_original(self) -> dict[str, Member]:
        return {member.meta.annotations[keys.MANAGER_UID]: member for member in self.members}


def by_age(members: Sequence[Member]) -> list[Member]:
    return sorted(members, key=lambda member: (member.meta.created_at, member.meta.name))


def on_the_manager(members: Sequence[Member], uid: str) -> PodJob:
    members = by_age(members)
    is_serving = _is_serving(members)
    counted = [each for each in members if each.is_runnable or (each.has_succeeded and not is_serving)]
    counted.sort(key=lambda member: not (member.started_by or member.has_ended))
    lead = next((each for each in counted if each.is_runnable), members[0])
    size = max((each.group_size or 0 for each in counted or members), default=0)
    kept, excess = counted[:size], [each for each in counted[size:] if size and not each.started_by]
    attempt = next((each.started_by for each in kept if each.is_runnable and each.started_by), None)
    metadata = _metadata(members, lead, uid)
    metadata["annotations"].pop(keys.ATTEMPT, None)
    metadata["annotations"] |= {keys.ATTEMPT: attempt} if attempt else {}
    spec = {"suspend": attempt is None, "managedBy": keys.MULTIKUEUE if lead.is_for_workers else None}
    if lead.group is None:
        spec["activeDeadlineSeconds"] = lead.pod_set.pod_spec.get("activeDeadlineSeconds")
    status = {
        "active": sum(member.is_active for member in members),
        "ready": 0 < size <= sum(member.is_ready or member.has_succeeded for member in kept),
        "succeeded": Counter(member.role for member in kept if member.has_succeeded),
        **({} if is_serving else result_status(members, size)),
    }
    spec |= _described(lead, kept if lead.group else members, size)
    return _job({"metadata": metadata, "spec": spec, "status": status}, members, excess)


def on_a_worker(members: Sequence[Member]) -> PodJob:
    """The copies of one attempt. It has a result while none of them can run."""
    members = by_age(members)
    metadata = _metadata(members, members[0], members[0].meta.labels[keys.ATTEMPT])
    metadata["annotations"] |= {keys.RELEASED: "true"} if any(member.is_released for member in members) else {}
    active = sum(not member.has_ended for member in members)
    status = {"active": active, "ready": False, "succeeded": {}}
    if not active:
        status["phase"] = "Succeeded" if all(member.has_succeeded for member in members) else "Failed"
    spec = {"suspend": all(keys.RELEASE_GATE in member.gates for member in members), "podSets": []}
    return _job({"metadata": metadata, "spec": spec, "status": status}, members, ())


def _job(manifest: Json, members: Sequence[Member], excess: Sequence[Member]) -> PodJob:
    job = Job.of(POD, manifest)
    values = {field.name: getattr(job, field.name) for field in fields(Job)}
    return PodJob(**values, members=tuple(members), excess=tuple(excess))


def _is_serving(members: Sequence[Member]) -> bool:
    return any(member.group and member.says(keys.POD_GROUP_SERVING) for member in members)


def _metadata(members: Sequence[Member], lead: Member, uid: str) -> Json:
    metadata = {
        "name": lead.job_name,
        "namespace": lead.meta.namespace,
        "uid": uid,
        "resourceVersion": str(max(int(member.meta.resource_version) for member in members)),
        "creationTimestamp": timestamp(members[0].meta.created_at),
        "labels": dict(lead.meta.labels),
        "annotations": {**lead.meta.annotations, **_kept_back_by(members)},
        "finalizers": sorted({finalizer for member in members for finalizer in member.meta.finalizers}),
    }
    is_deleting = all(member.meta.deleting for member in members)
    return metadata | ({"deletionTimestamp": metadata["creationTimestamp"]} if is_deleting else {})


def _kept_back_by(members: Sequence[Member]) -> dict[str, str]:
    """A group starts as one, so it waits for whatever any of its Pods waits for."""

    def values(key: str) -> list[str]:
        return sorted({member.meta.annotations[key] for member in members if key in member.meta.annotations})

    holds = [each for each in values(keys.HOLD) if each != Hold.NONE]
    hold = {keys.HOLD: Hold.STOP.value if Hold.STOP in holds else holds[0]} if holds else {}
    return hold | {key: ",".join(names) for key in (keys.AFTER, keys.AFTER_ANY) if (names := values(key))}


def _described(lead: Member, members: Sequence[Member], size: int) -> Json:
    """Its pod sets, in the order of their names, which is how Kueue compares them. Or else why it has none."""
    waiting = [member for member in members if member.is_runnable and not member.started_by]
    if problem := next(_problems(lead, waiting), None):
        return {"problem": problem}
    if gated := next((member for member in waiting if member.holding_gate), None):
        return {"shortage": f"Pod {gated.meta.name} waits until its scheduling gate {gated.holding_gate} is removed"}
    counts = Counter(member.role for member in members)
    examples = {member.role: member for member in (*members, *reversed(waiting))}
    templates = {role: orjson.loads(member.pod_set.template) for role, member in examples.items()}
    if len(counts) == 1 and lead.is_runnable and lead.says(keys.POD_GROUP_FAST_ADMISSION):
        counts[lead.role] = size
    try:
        awaited = {member.meta.annotations.get(keys.AWAITED_PODS) for member in waiting}
        for each in (each for text in sorted(filter(None, awaited)) for each in _AWAITED.validate_json(text)):
            counts[each.name] = each.count
            templates.setdefault(each.name, each.template)
    except ValidationError:
        return {"problem": f"the annotation {keys.AWAITED_PODS} is not a list of pod sets"}
    if (present := counts.total()) < size:
        return {"shortage": f"Pod group {lead.group} has {present} of its {size} Pods, and waits for the others"}
    return {"podSets": [{"name": role, "count": counts[role], "template": templates[role]} for role in sorted(counts)]}


def _problems(lead: Member, waiting: Sequence[Member]) -> Iterator[str]:
    if lead.group_size is None:
        yield f"Pod {lead.meta.name} has no number in the annotation {keys.POD_GROUP_COUNT}"
    first_of_role: dict[str, Member] = {}
    for member in waiting:
        both, peer = f"Pods {lead.meta.name} and {member.meta.name}", first_of_role.setdefault(member.role, member)
        if member.group_size != lead.group_size:
            yield f"{both} differ in {keys.POD_GROUP_COUNT}"
        if member.meta.labels.get(keys.QUEUE_NAME) != lead.meta.labels.get(keys.QUEUE_NAME):
            yield f"{both} name different queues"
        if member.is_for_workers != lead.is_for_workers:
            yield f"only one of {both} was made when their queue had workers; create them again"
        if member.shape != peer.shape:
            yield f"Pods {peer.meta.name} and {member.meta.name} have one role, but other requests or node selectors"
