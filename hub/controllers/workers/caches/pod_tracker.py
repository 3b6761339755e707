"""The pods of all attempts on one worker, ended ones included, and what is remembered of those that have gone."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from hub import clock
from hub.api import keys
from hub.api.resources import PODS
from hub.controllers.state.dirty_set import DirtySet
from hub.jobs.job import Job
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.objects.pod_faults import Failure, root_cause

_MOST_FAILURES = 256
_ALL, _UNSETTLED, _DELETING = "all", "unsettled", "deleting"


class AttemptKey(NamedTuple):
    """With the namespace, since anyone can put an attempt's label on a pod of their own."""

    namespace: str
    attempt: str


@dataclass(slots=True)
class _Past:
    quiet_since: datetime
    failures: deque[Failure] = field(default_factory=lambda: deque(maxlen=_MOST_FAILURES))
    refusal: str | None = None


def key_of(part: AttemptPod | Job) -> AttemptKey:
    return AttemptKey(part.meta.namespace, part.attempt or "")


class PodTracker:
    def __init__(self, cluster: Cluster, dirty_set: DirtySet) -> None:
        self._dirty_set = dirty_set
        self._pasts: dict[AttemptKey, _Past] = {}
        self._began = clock.now()
        self.listener: Callable[[AttemptPod | None, AttemptPod | None], None] = lambda old, new: None
        self.informer = Informer(cluster, PODS, AttemptPod.of, self._changed, index=_indexes, labels=keys.ATTEMPT)

    def report(self, key: AttemptKey) -> PodReport:
        past, unsettled = self._pasts.get(key), self.informer.lookup((_UNSETTLED, key))
        return PodReport(
            quiet_since=past.quiet_since if past else self._began,
            live=tuple(pod for pod in unsettled if pod.can_run),
            leftovers=tuple(pod for pod in unsettled if not pod.can_run),
            made=self.count(key),
            failure=root_cause(past.failures) if past else None,
            refusal=past.refusal if past else None,
        )

    def pods(self, key: AttemptKey) -> list[AttemptPod]:
        return self.informer.lookup((_ALL, key))

    def count(self, key: AttemptKey) -> int:
        return self.informer.count((_ALL, key))

    def deleting(self) -> list[AttemptPod]:
        return self.informer.lookup(_DELETING)

    def stir(self, key: AttemptKey) -> None:
        """Something has happened to it, so an earlier refusal no longer tells."""
        past = self._past(key)
        past.quiet_since, past.refusal = clock.now(), None

    def refused(self, key: AttemptKey, message: str | None) -> None:
        if (past := self._past(key)).refusal != message:
            past.refusal = message
            self._dirty_set.attempt_changed(key.attempt)

    def prune(self, has_job: Callable[[str], bool]) -> None:
        for key in [key for key in self._pasts if not (has_job(key.attempt) or self.count(key))]:
            del self._pasts[key]

    def _past(self, key: AttemptKey) -> _Past:
        return self._pasts.get(key) or self._pasts.setdefault(key, _Past(self._began))

    def _changed(self, old: AttemptPod | None, new: AttemptPod | None) -> None:
        if _stage(old) != _stage(new):
            for pod in filter(None, (old, new)):
                self.stir(key_of(pod))
        if new and new.failure and new.failure != (old.failure if old else None):
            self._past(key_of(new)).failures.append(new.failure)
        if _what_decides(old) != _what_decides(new):
            for pod in filter(None, (old, new)):
                self._dirty_set.attempt_changed(pod.attempt)
        self.listener(old, new)


def _indexes(pod: AttemptPod) -> Iterator[Hashable]:
    yield _ALL, key_of(pod)
    if pod.can_run or pod.meta.deleting:
        yield _UNSETTLED, key_of(pod)
    if pod.meta.deleting:
        yield _DELETING


def _stage(pod: AttemptPod | None) -> object:
    return (pod.meta.uid, pod.node) if pod and pod.can_run else None


def _what_decides(pod: AttemptPod | None) -> object:
    """The usual steps of a start are left out, as is the removal of a pod that had succeeded. Each costs a cycle."""
    if pod is None or not (pod.can_run or pod.failure or pod.meta.finalizers):
        return None
    return pod.meta.uid, pod.can_run, pod.deleted_at, pod.requests, pod.obstacle, pod.stall, pod.failure
