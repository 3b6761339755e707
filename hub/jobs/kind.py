"""The description of a kind of job. Controllers know a kind only through it."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from hub.api.model import DNS_LABEL, Json
from hub.api.resources import Key, Resource
from hub.api.v1beta2.admission import MAX_POD_SETS
from hub.api.validation.fields import Problems
from hub.errors import InvalidObjectError
from hub.jobs.paths import find, put

Runtimes = Callable[[Resource, Key], Json | None]
"""Gives a fresh copy of an object that a job takes its pods from."""


class MissingRuntimeError(InvalidObjectError):
    """The job may be in order, but the object that describes its pods is not there yet."""


class Role(NamedTuple):
    """One pod set of a manifest."""

    name: str
    pods: int
    template: Json
    """What its pods will be. It is the manifest's own dictionary, unless there is an `overlay`."""
    fewest_pods: int | None = None
    overlay: Callable[[], Json] | None = None
    """Gives the part of the manifest that steers its pods, shaped like a template, and makes it if need be."""

    def editable(self) -> Json:
        return self.overlay() if self.overlay else self.template


@dataclass(frozen=True, slots=True)
class Result:
    succeeded: bool
    message: str


@dataclass(frozen=True, slots=True)
class Activity:
    """What a running job's pods are doing."""

    pods: int = 0
    """Those that exist and have not ended. For most kinds, only whether it is 0 is known."""
    ready: bool = False
    reclaimable: tuple[tuple[str, int], ...] = ()
    """By pod set: pods that have finished and will not be replaced."""


@dataclass(frozen=True)
class Outcomes:
    """Reading a status, and writing the manager's from a worker's."""

    result: Callable[[Json], Result | None]
    progress: Callable[[Json, Json], Json]
    """The manager job's next status, from that job and a worker's status, short of any result."""
    conclusion: Callable[[Json, Json, datetime], Json]
    """The same, with the result."""
    ended: Callable[[Result, datetime], Json]
    """A worker's status that has this result and nothing else."""
    idle: Callable[[Json, datetime], Json]
    """The next status of a suspended manager job that runs nowhere."""


@dataclass(frozen=True)
class Elasticity:
    """How a kind changes its size while it runs."""

    resize: Callable[[Json, Json, Mapping[str, int]], None]
    """Gives a copy that many pods in each pod set, in place. The second manifest is the manager's."""
    hindrance: Callable[[Json], str | None]
    """Why that job cannot."""
    has_more_work: Callable[[Json, Json], bool] = lambda job, copy: False
    """Whether the copy has succeeded without having done all that the job asks for."""


@dataclass(frozen=True)
class JobKind:
    resource: Resource
    find_roles: Callable[[Json], Iterable[Role]]
    activity: Callable[[Json], Activity]
    outcomes: Outcomes
    own_controller: str | None
    """The `managedBy` that means the same as none."""
    suspend: str = "spec.suspend"
    kueues_suspend: str | None = None
    """A second field that holds its pods back, if Kueue reads and writes that one and not `suspend`."""
    managed_by: str = "spec.managedBy"
    localize: Callable[[Json], None] = lambda copy: None
    """Takes out of a remote copy what one cluster generated, and what would make the copy delete itself."""
    time_to_live: Callable[[Json], object] = lambda job: None
    """How many seconds after its end its operator would delete a finished job, as the manifest has it."""
    remakes_children: bool = False
    """Its operator goes on replacing what it made for a job while that job is being deleted."""
    cleans_up_with_a_job: bool = False
    """Its operator may run a child Job for one that is being deleted, and holds the deletion until that has ended."""
    needed_fields: tuple[tuple[str, str], ...] = ()
    """Fields that the hub writes and that older CRDs lack, each with the release that brought it."""
    problems: Callable[[Json, Json | None], Problems] = lambda new, old: iter(())
    """The kind's own rules for a new manifest, given the old one if this is an update."""
    exemption: Callable[[Json], str | None] | None = None
    """Why a job needs no quota, and is left alone."""
    provides: Callable[[Json, str, str], bool] | None = None
    """Whether a job's operator sees to the object of that kind and name, so that a worker need not have it."""
    has_had_pods: Callable[[Json], bool] = lambda status: False
    """Reads a status, in which `activity` finds no pods."""
    resize: Callable[[Json, str, int], None] | None = None
    """Sets the number of pods of a pod set that has `fewest_pods`, in place."""
    elasticity: Elasticity | None = None
    runtimes: tuple[Resource, ...] = ()
    runtime_of: Callable[[Json], tuple[Resource, Key] | None] = lambda job: None
    runtime_outline: Callable[[Json], Hashable] = lambda runtime: None
    """What two runtimes must share for a job to take the same quota with either."""
    in_a_workload: Callable[[Json], Json] = lambda template: template
    """What Kueue keeps of a pod template. A worker's queue compares the Workload with that."""
    priority_class: str | None = None
    """Where a PriorityClass is named that goes before those of the pods."""
    deadline: str | None = None
    """Where a job says after how many seconds its operator is to end it."""
    live_fields: tuple[str, ...] = ()
    """Fields whose edits the hub brings to a running copy. None of them bears on quota or room."""
    start_marks: tuple[str, ...] = ()
    """Fields of the status that must be cleared before a pod template can be edited."""
    local_pod_labels: frozenset[str] = frozenset()
    rank_label: str | None = None
    """The pod label that holds a pod's index, by which a worker orders the pods in a topology."""
    takes_affinity: bool = True
    """False if what steers its pods has no field for a node affinity."""
    is_configured: bool = False
    is_opt_in: bool = False
    """It is queued only if `integrations.frameworks` names it."""

    @property
    def name(self) -> str:
        """As in the database. An admin's kind carries its group, since it may be another `Job`."""
        return f"{self.resource.kind}.{self.resource.group}" if self.is_configured else self.resource.kind

    def roles(self, manifest: Json) -> list[Role]:
        """A CRD may let anything through, so this is where a job turns out to be malformed."""
        try:
            roles = [
                role._replace(name=role.name.lower()) for role in islice(self.find_roles(manifest), MAX_POD_SETS + 1)
            ]
        except (LookupError, TypeError, AttributeError, ValueError):
            raise InvalidObjectError(f"its pods are not described as in a {self.resource.kind}") from None
        if not 0 < len(roles) <= MAX_POD_SETS:
            raise InvalidObjectError(
                f"it has {'too many' if roles else 'no'} pod sets, and must have from 1 to {MAX_POD_SETS}"
            )
        for index, role in enumerate(roles):
            if fault := "is given twice" if any(r.name == role.name for r in roles[:index]) else _fault(role):
                raise InvalidObjectError(f"pod set {role.name[:100]!r} {fault}")
        return roles

    def outdated_by(self, stored: Json) -> str | None:
        """Why the worker that has stored a copy so is too old for the hub."""
        for path, release in self.needed_fields:
            if find(stored, path) is None:
                return f"its {self.resource.kind} has no {path}; upgrade it to {release} or newer"
        return None

    def is_suspended(self, manifest: Json) -> bool:
        return bool(find(manifest, self.suspend) or (self.kueues_suspend and find(manifest, self.kueues_suspend)))

    def suspending(self, suspended: bool, manifest: Json | None = None) -> Json:
        """Edits the manifest, or makes a merge patch."""
        manifest = put({} if manifest is None else manifest, self.suspend, suspended)
        return put(manifest, self.kueues_suspend, False) if self.kueues_suspend and not suspended else manifest

    def manager_of(self, manifest: Json) -> str | None:
        name: str | None = find(manifest, self.managed_by)
        return name


def _fault(role: Role) -> str | None:
    if len(role.name) > 63 or not re.fullmatch(DNS_LABEL, role.name):
        return "must be named with at most 63 letters, digits and '-'"
    if type(role.pods) is not int or not 0 <= role.pods < 2**31:
        return "must have a whole number of pods, from 0 to 2147483647"
    containers, metadata = find(role.template, "spec.containers"), find(role.template, "metadata", {})
    if not (containers and isinstance(containers, list) and isinstance(metadata, dict)):
        return "must have a pod template with containers"
    is_sound = all(isinstance(metadata.get(field) or {}, dict) for field in ("labels", "annotations"))
    return None if is_sound else "must have labels and annotations that are maps"
