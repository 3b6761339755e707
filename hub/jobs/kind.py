"""The description of a kind of job. Controllers know a kind only through it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.validation.fields import Problems

Path = tuple[str, ...]


class Role(NamedTuple):
    """One pod set of a manifest. `template` is the manifest's own dictionary, not a copy."""

    name: str
    pods: int
    template: Json
    fewest_pods: int | None = None


@dataclass(frozen=True, slots=True)
class Result:
    succeeded: bool
    message: str


@dataclass(frozen=True, slots=True)
class Activity:
    """What a running job's pods are doing."""

    pods: int = 0
    """Those that exist and have not ended."""
    ready: bool = False
    reclaimable: tuple[tuple[str, int], ...] = ()
    """By pod set: pods that have finished and will not be replaced."""


@dataclass(frozen=True)
class JobKind:
    resource: Resource
    control: Path
    """The object that holds `suspend` and `managedBy`."""
    own_controller: str
    """The `managedBy` that means the same as none."""
    roles: Callable[[Json], Iterable[Role]]
    result: Callable[[Json], Result | None]
    """Reads a status."""
    has_had_pods: Callable[[Json], bool]
    """Reads a status."""
    activity: Callable[[Json], Activity]
    resize: Callable[[Json, str, int], None]
    """Sets the number of pods of one pod set, in place."""
    start_marks: tuple[str, ...]
    """Fields of the status that must be cleared before a pod template can be edited."""
    local_fields: tuple[Path, ...]
    """Left out of a remote copy: what one cluster generated, and what would make the copy delete itself."""
    local_pod_labels: frozenset[str]
    rank_label: str
    """The pod label that holds a pod's index, by which a worker orders the pods in a topology."""
    progress: Callable[[Json, Json], Json]
    """The manager job's next status, from that job and a worker's status, short of any result."""
    conclusion: Callable[[Json, Json, datetime], Json]
    """The same, with the result."""
    ended: Callable[[Result, datetime], Json]
    """A worker's status that has this result and nothing else."""
    idle: Callable[[Json, datetime], Json]
    """The next status of a suspended manager job that runs nowhere."""
    problems: Callable[[Json, Json | None], Problems]
    """The kind's own rules for a new manifest, given the old one if this is an update."""

    def control_of(self, manifest: Json) -> Json:
        return descend(manifest, self.control)

    def control_patch(self, **fields: object) -> Json:
        patch: Json = dict(fields)
        for step in reversed(self.control):
            patch = {step: patch}
        return patch


def descend(manifest: Json, path: Path) -> Json:
    """The object at `path`, which is created if it is missing."""
    for step in path:
        if manifest.get(step) is None:
            manifest[step] = {}
        manifest = manifest[step]
    return manifest
