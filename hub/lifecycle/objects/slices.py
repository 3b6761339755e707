"""How the copy of an elastic job is resized under Kueue, which lets the count of an admitted Workload only fall.

More pods need a new Workload of the whole size: a workload slice. Kueue charges it the difference, and finishes the
one that it replaces. Only then does the job get the new size, together with the new Workload's name.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import WORKLOADS
from hub.jobs.elastic import Sizes
from hub.jobs.job import Job
from hub.jobs.remote.remote_job import fits_a_label
from hub.lifecycle.objects.remote_workload import RemoteWorkload

_STEM = 50
"""So that a name fits into a label."""


@dataclass(frozen=True, slots=True)
class Slices:
    """The Workloads of one attempt on its worker. A job that has never grown has only the first."""

    bound: RemoteWorkload | None = None
    """The one that the job names."""
    successor: RemoteWorkload | None = None
    """It is to replace that one."""
    others: tuple[RemoteWorkload, ...] = ()
    """Replaced, or from a create that arrived late."""

    @classmethod
    def of(cls, workloads: Iterable[RemoteWorkload], job: Job | None) -> Self:
        named = job.prebuilt_key if job and job.released and keys.SLICE_OF in job.meta.annotations else None
        bound, successor, others = None, None, []
        for each in workloads:
            if each.meta.key == (named or each.original_key):
                bound = each
            elif named and each.meta.annotations.get(keys.REPLACEMENT_FOR) == str(named):
                successor = each
            else:
                others.append(each)
        return cls(bound, successor, tuple(others))

    @property
    def current(self) -> RemoteWorkload | None:
        """The one on whose quota the job runs."""
        if self.successor and (self.successor.has_quota or self.bound is None or self.bound.ending):
            return self.successor
        return self.bound

    @property
    def any_left(self) -> RemoteWorkload | None:
        return self.current or next(iter(self.others), None)

    @property
    def spent(self) -> tuple[RemoteWorkload, ...]:
        """Kueue stops a job whose Workload it cannot find, so these wait until it has seen the job name the next."""
        return self.others if self.bound and self.bound.meta.controller else ()

    def room(self, job: Job) -> Sizes:
        """How many pods the worker's queue lets the job have."""
        current = self.current
        return current.sizes if current and current.is_admitted else job.sizes()

    def request(self, told: Sizes) -> Sizes | None:
        """What a successor has to ask for. A pod set that shrinks meanwhile keeps its quota until its pods are gone."""
        assert self.bound
        wanted = {name: max(pods, told.get(name, 0)) for name, pods in self.bound.sizes.items()}
        return None if wanted == self.bound.sizes else wanted

    def lowered(self, held: Sizes, job: Job) -> Sizes | None:
        """`held` is the manager's reservation, which falls only once the pods are gone."""
        assert self.bound
        present, sizes = job.sizes(), self.bound.sizes
        kept = {name: min(pods, max(held.get(name, pods), present.get(name, pods))) for name, pods in sizes.items()}
        return None if kept == sizes else kept


def as_first_slice(copy: Json) -> None:
    """Marks the copy of an elastic job's Workload, unless Kueue would refuse such a job.

    It replaces a Workload that never exists. Kueue would otherwise finish it as out of sync while the job shrinks.
    """
    if any("topologyRequest" in pod_set for pod_set in copy["spec"]["podSets"]):
        return
    metadata = copy["metadata"]
    metadata["annotations"] |= {
        keys.ELASTIC_JOB: "true",
        keys.SLICE_OF: metadata["name"],
        keys.SLICE_NAME: metadata["name"],
        keys.REPLACEMENT_FOR: f"{metadata['namespace']}/unreleased-{metadata['labels'][keys.ATTEMPT]}",
    }


def job_marks(first: RemoteWorkload | None) -> Json:
    """The job follows its Workload, since Kueue would never lift the gates of an elastic job whose Workload is not."""
    if not (first and first.is_slice):
        return {}
    return {"metadata": {"annotations": {keys.ELASTIC_JOB: "true", keys.SLICE_OF: first.original_key.name}}}


def binding(current: RemoteWorkload) -> Json:
    name = current.meta.name
    label = {keys.PREBUILT_WORKLOAD: name if fits_a_label(name) else None}
    return {"metadata": {"labels": label, "annotations": {keys.PREBUILT_WORKLOAD: name}}}


def at_size(spec: Json, sizes: Sizes) -> Json:
    return {"podSets": [pod_set | {"count": sizes[pod_set["name"]]} for pod_set in spec["podSets"]]}


def successor_of(bound: RemoteWorkload, spec: Json, sizes: Sizes) -> Json:
    """Its name follows from its predecessor, so that a create which is repeated or late makes no second one."""
    meta = bound.meta
    name = f"{bound.original_key.name[:_STEM].rstrip('.-')}-{meta.uid[-8:]}"
    successor = new_object(WORKLOADS, name, meta.namespace, spec=spec | at_size(spec, sizes))
    successor["metadata"] |= {
        "labels": {key: value for key, value in meta.labels.items() if key != keys.JOB_UID},
        "annotations": {key: value for key, value in meta.annotations.items() if key != keys.JOINED}
        | {keys.REPLACEMENT_FOR: str(meta.key)},
    }
    return successor
