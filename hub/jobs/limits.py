"""How large a job may be. Each limit is far above real use, and bounds what one job can cost the hub."""

from collections.abc import Iterable, Iterator

import orjson

from hub.api import quantity
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.paths import find

LARGEST_JOB = 2**20
"""etcd takes 1.5 MiB, and a status has to fit beside it."""
MOST_LABELS = 256
MOST_CONTAINERS = 100
MOST_RESOURCES = 32
LARGEST_NODE_RULES = 64 * 2**10
MOST_NAMED_OBJECTS = 1000
MOST_PARTS = 100
"""Of an AppWrapper's components, and of a TrainJob's patches."""
LONGEST_NAME = 253
_LONGEST_RESOURCE = LONGEST_NAME + 64
_NODE_RULES = ("nodeName", "nodeSelector", "affinity.nodeAffinity", "tolerations")


def at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise InvalidObjectError(f"it has {count:,} {what}, and the limit is {most:,}")


def check_size(size: int, what: str) -> None:
    at_most(size, LARGEST_JOB, f"bytes of {what}")


def check_pod(spec: Json) -> None:
    """Also of its quantities, which the API server leaves unchecked in most kinds of job."""
    containers = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
    at_most(len(containers), MOST_CONTAINERS, "containers in a pod")
    rules = sum(len(orjson.dumps(find(spec, field))) for field in _NODE_RULES)
    at_most(rules, LARGEST_NODE_RULES, "bytes of node selectors, node affinity and tolerations in a pod")
    blocks = list(_amounts(spec, containers))
    at_most(len({resource for block in blocks for resource in block}), MOST_RESOURCES, "different resources in a pod")
    for resource, amount in (entry for block in blocks for entry in block.items()):
        at_most(len(resource), _LONGEST_RESOURCE, "characters in the name of a resource")
        if quantity.parse(amount) < 0:
            raise InvalidObjectError(f"it asks for a negative amount of {resource}")


def _amounts(spec: Json, containers: Iterable[Json]) -> Iterator[Json]:
    yield spec.get("overhead") or {}
    for holder in (spec, *containers):
        yield from ((holder.get("resources") or {}).get(block) or {} for block in ("requests", "limits"))
