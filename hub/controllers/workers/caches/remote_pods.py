"""The copies of queued Pods on one worker, as one job for each attempt."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.controllers.workers.caches.pod_tracker import AttemptKey
from hub.jobs.pod_groups.member import Member
from hub.jobs.pod_groups.pod_job import PodJob, on_a_worker
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.model.workload import Workload
from hub.turns import in_batches

_DELETING = ("deleting",)


def _attempt_of(copy: Member) -> AttemptKey:
    return AttemptKey(copy.meta.namespace, copy.meta.labels[keys.ATTEMPT])


def _indexes(copy: Member) -> Iterator[Hashable]:
    """An operator may pass the hub's labels on from a job to its pods. Those are no copies."""
    if keys.MANAGER_UID in copy.meta.annotations:
        key = _attempt_of(copy)
        yield from (("attempt", key), key.attempt, copy.workload_key, *([_DELETING] if copy.meta.deleting else []))


def _grace_to_pass_on(original: Member) -> int | None:
    """Never none at all, which would free the quota while the copy's containers may still run."""
    if original.grace_seconds is None or original.node is None or original.has_ended:
        return None
    return max(1, original.grace_seconds)


class RemotePods:
    def __init__(self, cluster: Cluster, origin: str, on_change: Callable[[AttemptKey, Key], None]) -> None:
        self._cluster = cluster
        self._on_change = on_change
        self._jobs: dict[AttemptKey, PodJob] = {}
        self._deleted: dict[str, int | None] = {}
        """By UID, the grace period with which a Pod was deleted, since the watch may not say so yet."""
        selector = f"{keys.ORIGIN}={origin},{keys.ATTEMPT}"
        self.informer = Informer(cluster, PODS, Member.of, self._changed, index=_indexes, labels=selector)

    def __iter__(self) -> Iterator[PodJob]:
        return iter(self._jobs_with(self.informer))

    def has(self, key: AttemptKey) -> bool:
        return self.informer.count(("attempt", key)) > 0

    def get(self, key: AttemptKey) -> PodJob | None:
        if key not in self._jobs and self.has(key):
            self._jobs[key] = on_a_worker(self.informer.lookup(("attempt", key)))
        return self._jobs.get(key)

    def of(self, attempt: str | None) -> list[PodJob]:
        return self._jobs_with(self.informer.lookup(attempt))

    def deleting(self) -> list[PodJob]:
        return [job for job in self._jobs_with(self.informer.lookup(_DELETING)) if job.meta.deleting]

    def occupant(self, workload: Workload) -> PodJob | None:
        """That of its latest attempt, or else what another has left."""
        own = self.get(AttemptKey(workload.key.namespace, workload.attempt.id)) if workload.attempt else None
        return own or next(iter(self._jobs_with(self.informer.lookup(workload.key))), None)

    def wrote(self, pod: Json) -> None:
        self.informer.wrote(pod)

    async def delete(self, copies: Iterable[Member], originals: Iterable[Member] = ()) -> None:
        """Each with the grace period of its original's deletion, if that has one, and else with its own."""
        asked = {each.meta.uid: _grace_to_pass_on(each) for each in originals}
        pairs = ((copy, asked.get(copy.meta.annotations[keys.MANAGER_UID])) for copy in copies)
        await in_batches(partial(self._delete, *pair) for pair in pairs if self._is_due(*pair))

    def _is_due(self, copy: Member, grace_seconds: int | None) -> bool:
        """A deletion that is under way can only be hastened."""
        if not (copy.meta.deleting or copy.meta.uid in self._deleted):
            return True
        known = [each for each in (copy.grace_seconds, self._deleted.get(copy.meta.uid)) if each is not None]
        return grace_seconds is not None and all(grace_seconds < each for each in known)

    async def _delete(self, copy: Member, grace_seconds: int | None) -> None:
        await self._cluster.delete(PODS, copy.meta, grace_seconds=grace_seconds)
        if (cached := self.informer.get(copy.meta.key)) and cached.meta.uid == copy.meta.uid:
            self._deleted[copy.meta.uid] = grace_seconds

    def _jobs_with(self, copies: Iterable[Member]) -> list[PodJob]:
        return list(filter(None, map(self.get, dict.fromkeys(map(_attempt_of, copies)))))

    def _changed(self, old: Member | None, new: Member | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.pop(old.meta.uid, None)
        for copy in filter(None, (old, new)):
            if keys.MANAGER_UID in copy.meta.annotations:
                self._jobs.pop(_attempt_of(copy), None)
                self._on_change(_attempt_of(copy), copy.workload_key)
