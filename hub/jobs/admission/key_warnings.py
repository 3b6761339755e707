"""Labels and annotations that are meant for the hub and would do nothing: misspelt ones, and misplaced ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from enum import StrEnum
from itertools import islice

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.api.validation.unused import warning
from hub.errors import InvalidObjectError
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.paths import find
from hub.jobs.pods import topology


class _Place(StrEnum):
    LABEL = "a label of the job"
    ANNOTATION = "an annotation of the job"
    POD_LABEL = "a label of the pod template"
    POD_ANNOTATION = "an annotation of the pod template"


_TOPOLOGY = ("required-topology", "preferred-topology", "unconstrained-topology", "group-name", "slice-size")
_SLICES = ("slice-required-topology", "slice-required-topology-constraints")
_OF_A_JOB = (keys.AFTER, keys.AFTER_ANY, keys.HOLD, keys.ON_WORKER_LOST, *(each.key for each in annotations.ON_JOBS))
_KUEUES = (keys.MIN_PARALLELISM, keys.COMPLETIONS_EQUAL_PARALLELISM, keys.ADMISSION_GATED_BY, keys.POD_GROUP_COUNT)
_PLACES = {
    **dict.fromkeys((keys.QUEUE_NAME, keys.PRIORITY_CLASS, keys.MAX_EXECUTION_TIME), _Place.LABEL),
    **dict.fromkeys((*_OF_A_JOB, keys.NOTIFY, keys.NOTIFY_ON, *_KUEUES), _Place.ANNOTATION),
    **dict.fromkeys((f"{topology.PREFIX}{name}" for name in (*_TOPOLOGY, *_SLICES)), _Place.POD_ANNOTATION),
}
_ON_A_POD = {_Place.LABEL: _Place.POD_LABEL, _Place.ANNOTATION: _Place.POD_ANNOTATION}
_OTHER_KINDS = {
    **{each.key: kind for kind, listed in reversed(annotations.BY_KIND.items()) for each in listed},
    keys.MIN_RUN_TIME: "ClusterQueue",
    keys.COPY: "ConfigMap, Secret or Service",
}
_WRITTEN_BY_QUEUES = {
    *(value for value in vars(keys).values() if isinstance(value, str)),
    *(f"{keys.HUB}/{name}" for name in ("steered", "unstamped")),
    *(f"{keys.KUEUE}/{name}" for name in ("local-queue-name", "cluster-queue-name", "podset", "workload")),
}
_BY_NAME = {key.partition("/")[2]: key for key in (*_PLACES, keys.ELASTIC_JOB, keys.POD_GROUP_NAME)}
_LIKENESS = 0.75
_MOST_KEYS = 40
"""Every job pays for this, and a search for the nearest key is not cheap."""

_Entries = Sequence[tuple[_Place, Mapping[str, str]]]


def key_warnings(kind: JobKind, job: Json) -> list[str]:
    entries = _on_the_job(find(job, "metadata.labels", {}), find(job, "metadata.annotations", {}))
    with suppress(InvalidObjectError):
        for role in kind.roles(job):
            entries.append((_Place.POD_LABEL, find(role.template, "metadata.labels") or {}))
            entries.append((_Place.POD_ANNOTATION, find(role.template, "metadata.annotations") or {}))
    return list(dict.fromkeys(_warnings(entries, pods_are_jobs=kind is POD)))


def _on_the_job(labels: Mapping[str, str], annotations: Mapping[str, str]) -> list[tuple[_Place, Mapping[str, str]]]:
    return [(_Place.LABEL, labels), (_Place.ANNOTATION, annotations)]


def _warnings(entries: _Entries, *, pods_are_jobs: bool) -> Iterator[str]:
    meant = ((place, key) for place, given in entries for key in given if "kue" in key or "fed" in key)
    for place, key in islice(meant, _MOST_KEYS):
        if right := _PLACES.get(key):
            rights = (right, _ON_A_POD.get(right)) if pods_are_jobs else (right,)
            # A copy beside one that counts, as charts make of their labels, does no harm.
            if not any(where in rights and key in given for where, given in entries):
                yield warning(key, f"it must be {right}, and is {place}")
        elif key in _OTHER_KINDS:
            yield warning(key, f"it belongs on a {_OTHER_KINDS[key]}")
        elif key not in _WRITTEN_BY_QUEUES and (why := _misspelling(key)):
            yield warning(key[:100], why)


def _misspelling(key: str) -> str | None:
    prefix, _, name = key[:100].lower().rpartition("/")
    if not get_close_matches(prefix, (keys.HUB, keys.KUEUE), 1, 0.85):
        return None
    if nearest := get_close_matches(name, _BY_NAME, 1, _LIKENESS):
        return f"the hub knows no such key; did you mean {_BY_NAME[nearest[0]]}?"
    # Kueue has more keys than the hub reads.
    return "the hub knows no such key" if prefix == keys.HUB else None
