"""The manager's queued Pods, as jobs. A job is made when it is asked for, so a busy group costs one for each cycle."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.jobs.pod_groups.member import Member
from hub.jobs.pod_groups.pod_job import PodJob, by_age, on_the_manager
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.objects.workload_object import WorkloadObject


class _Identity(NamedTuple):
    uid: str
    members: frozenset[str]


class QueuedPods:
    def __init__(
        self, manager: Cluster, workload_at: Callable[[Key], WorkloadObject | None], on_change: Callable[[Key], None]
    ) -> None:
        self._workload_at = workload_at
        self._on_change = on_change
        self._jobs: dict[Key, list[PodJob]] = {}
        self._identities: dict[Key, _Identity] = {}
        self.informer: Informer[Member] = Informer(
            manager,
            PODS,
            self._read,
            self._changed,
            index=lambda member: [member.workload_key],
            labels=f"{keys.MANAGED}=true,{keys.QUEUE_NAME}",
            may_rewind=False,
        )

    def workload_keys(self) -> list[Key]:
        return list(dict.fromkeys(member.workload_key for member in self.informer))

    def jobs(self, key: Key) -> list[PodJob]:
        """Several Pods may name one prebuilt Workload."""
        if key not in self._jobs:
            if not (members := self.informer.lookup(key)):
                return []
            self._jobs[key] = [on_the_manager([each], each.meta.uid) for each in members if each.group is None]
            if group := _latest_group([each for each in members if each.group]):
                self._jobs[key].append(on_the_manager(group, self._group_uid(key, group)))
        return self._jobs[key]

    def outdate(self, key: Key) -> None:
        self._jobs.pop(key, None)

    def _read(self, pod: Json) -> Member:
        """The times in a Pod that is deleted just after its success may not tell which came first."""
        member = Member.of(pod)
        known = self.informer.get(member.meta.key)
        has_succeeded = known and known.meta.uid == member.meta.uid and known.has_succeeded
        return replace(member, has_succeeded=True) if has_succeeded and member.phase == "Succeeded" else member

    def _group_uid(self, key: Key, members: Sequence[Member]) -> str:
        """That of the first Pod that the hub saw. It stays for as long as some Pod of the group does."""
        uids = frozenset(member.meta.uid for member in members)
        seen, known = self._workload_at(key), self._identities.get(key)
        is_owned = seen and any(owner["uid"] in uids for owner in seen.other_owners)
        said = (member.meta.annotations.get(keys.GROUP_UID) for member in by_age(members))
        uid = next(filter(None, said), None) or (seen.job_uid if seen and is_owned else None)
        uid = uid or (known.uid if known and known.members & uids else by_age(members)[0].meta.uid)
        self._identities[key] = _Identity(uid, uids)
        return uid

    def _changed(self, old: Member | None, new: Member | None) -> None:
        for key in dict.fromkeys(member.workload_key for member in (old, new) if member):
            self.outdate(key)
            if not self.informer.count(key):
                self._identities.pop(key, None)
            self._on_change(key)


def _latest_group(members: list[Member]) -> list[Member]:
    """The hub lets go of a finished group's Pods. New ones with that group's name are then another group."""
    held = [member for member in members if member.is_held]
    under_way = {each.meta.annotations.get(keys.GROUP_UID) for each in held if each.started_by or each.has_ended}

    def belongs(member: Member) -> bool:
        return member.is_held or not member.has_ended or member.meta.annotations.get(keys.GROUP_UID) in under_way

    return list(filter(belongs, members)) if held else members
