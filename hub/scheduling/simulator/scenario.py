"""What a simulation is given: queue manifests, and a description of the load."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from hub.api import keys
from hub.api.conversion import STORED, convert
from hub.api.declared import Declared, declared
from hub.api.model import Int32, Json, Model
from hub.api.resources import Key
from hub.api.v1beta2.flavors import ResourceFlavorSpec
from hub.api.v1beta2.queues import ClusterQueueSpec, CohortSpec, LocalQueueSpec
from hub.config import Config, Duration, Quantity, Section
from hub.errors import ConfigError, InvalidObjectError
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.pod_sets import PodSetSpec, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.records import Demand
from hub.scheduling.config.policy import Policy
from hub.scheduling.config.resolution import Declarations, resolve
from hub.scheduling.simulator.replay import Stream

_MODELS: dict[str, type[Model]] = {
    "ClusterQueue": ClusterQueueSpec,
    "LocalQueue": LocalQueueSpec,
    "ResourceFlavor": ResourceFlavorSpec,
    "Cohort": CohortSpec,
}
_Positive = Annotated[int, Field(ge=1, le=10_000_000)]


class Described(Section):
    queue: str
    """A LocalQueue, as NAME or NAMESPACE/NAME; else a ClusterQueue."""
    requests: dict[str, Quantity]
    runtime: Annotated[Duration, Field(gt=timedelta())]
    count: _Positive = 1
    start: Duration = timedelta()
    every: Duration = timedelta()
    priority: Int32 = 0
    pods: _Positive = 1
    min_pods: _Positive | None = None
    node_selector: dict[str, str] = Field(default_factory=dict)


class Load(Section):
    workloads: Annotated[list[Described], Field(min_length=1)]
    time_to_stop: Duration = timedelta()


def policy_of(documents: Iterable[Any], config: Config) -> Policy:
    """Admission checks are left out, as if each passed at once."""
    found: dict[str, list[Declared[Any]]] = {kind: [] for kind in _MODELS}
    for manifest in _queue_objects(documents):
        entry = declared(_MODELS[manifest["kind"]], manifest)
        if entry.problem:
            raise ConfigError(f"{manifest['kind']} {entry.meta.name}: {entry.problem}")
        found[manifest["kind"]].append(entry)
    topologies = {flavor.spec.topology_name: (HOSTNAME,) for flavor in found["ResourceFlavor"] if flavor.spec}
    lists = (found["ClusterQueue"], found["LocalQueue"], found["ResourceFlavor"], found["Cohort"])
    return resolve(Declarations(*lists, topologies=topologies), config)


def _queue_objects(documents: Iterable[Any]) -> Iterator[Json]:
    for document in documents:
        if not isinstance(document, dict) or not isinstance(document.get("kind"), str):
            raise ConfigError("a document in the queue manifests is not a Kubernetes object")
        kind = document["kind"]
        if kind.endswith("List"):
            yield from _queue_objects(document.get("items") or ())
        elif kind in _MODELS and str(document.get("apiVersion")).startswith(f"{keys.KUEUE}/"):
            try:
                name, stored = str(document["metadata"]["name"]), convert(document, STORED)
                (stored.get("spec") or {}).pop("admissionChecksStrategy", None)
                namespace = stored["metadata"].get("namespace", "default") if kind == "LocalQueue" else ""
                annotations = dict(stored["metadata"].get("annotations") or {})
            except (AttributeError, KeyError, TypeError, ValueError):
                raise ConfigError(f"a {kind} has no metadata.name, or is malformed") from None
            assigned = {"uid": name, "resourceVersion": "0", "creationTimestamp": "2000-01-01T00:00:00Z"}
            yield stored | {"metadata": assigned | {"name": name, "namespace": namespace, "annotations": annotations}}


def streams_of(load: Load, policy: Policy, config: Config) -> list[Stream]:
    rules, streams = RequestRules(charging=config.resources), []
    for described in load.workloads:
        namespace, _, name = described.queue.rpartition("/")
        entrance = Key(namespace or "default", name)
        queue = policy.behind(entrance) or policy.cluster_queues.get(described.queue)
        if queue is None:
            raise ConfigError(f"the manifests have no queue {described.queue}, or not the ClusterQueue behind it")
        if not queue.active.holds:
            raise ConfigError(f"ClusterQueue {queue.name} is inactive. {queue.active.message}")
        pod = {"containers": [{"resources": {"requests": described.requests}}], "nodeSelector": described.node_selector}
        try:
            pod_set = measure(PodSetSpec.of("main", described.pods, {"spec": pod}, described.min_pods), rules)
        except InvalidObjectError as error:
            raise ConfigError(f"a workload for queue {described.queue}: {error}") from None
        demand = Demand(name, (pod_set,), described.priority)
        timing = (described.runtime, described.start, described.every)
        streams.append(Stream(queue.name, entrance.namespace, demand, described.count, *timing))
    return streams
