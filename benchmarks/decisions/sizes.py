"""What one job costs the hub at a tenth of each limit, and at the limit.

It is the hub's own code, in memory, from the webhooks' checks through parsing, measuring and placing among 20 workers
of 200 nodes, to the database's row, the Workload and the worker's copy.
"""

import gc
import itertools
import json
import time
import tracemalloc
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import orjson

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.config import AdmissionFairSharing
from hub.jobs import limits
from hub.jobs.admission import validation
from hub.jobs.job import Job
from hub.jobs.pods.pod_security import Standard
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.registry import DEFAULT_KINDS
from hub.jobs.remote.remote_job import difference, remote_job
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.lifecycle.status import workload_spec
from hub.lifecycle.transitions import intake
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.demand import Priorities, demand_of
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, Quota
from hub.scheduling.decisions import Admission, records_after
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory, Node
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.scheduler import Scheduler
from hub.store.state import workloads

_WORKERS, _NODES, _RUNS = 20, 200, 9
_NOW = datetime.now(UTC)
_RESOURCES = ["cpu", *(f"example.com/r{number}" for number in range(limits.MOST_RESOURCES - 1))]
_STORED = {"uid": "uid", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
# Each job differs from the last, so that none gains from a cache.
_SERIAL = itertools.count()


def _container(name: str = "c", resources: int = 1, **fields: object) -> Json:
    return {
        "name": name,
        "image": "busybox",
        "resources": {"limits": dict.fromkeys(_RESOURCES[:resources], "1")},
    } | fields


def _template(**spec: object) -> Json:
    unique = [{"key": f"serial-{next(_SERIAL)}", "operator": "Exists"}]
    return {"spec": {"containers": [_container()], "tolerations": unique} | spec}


def _manifest(kind: str, spec: Json, **metadata: Json) -> Json:
    labels = {keys.QUEUE_NAME: "queue"} | metadata.pop("labels", {})
    named = {"name": "job", "namespace": "ns", "labels": labels, **_STORED, **metadata}
    return {"kind": kind, "metadata": named, "spec": spec | {"suspend": True, "managedBy": keys.MULTIKUEUE}}


def _job(**pod: object) -> Json:
    return _manifest("Job", {"template": _template(**pod)})


def _affinity(limits: int, values: int) -> Json:
    host = {"key": "host", "operator": "NotIn"}
    listed = [{"matchExpressions": [host | {"values": [f"x{t + v}" for v in range(values)]}]} for t in range(limits)]
    return _job(
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    )


def _job_set(sets: int) -> Json:
    jobs = [{"name": f"j{n}", "template": {"spec": {"template": _template()}}} for n in range(sets)]
    return _manifest("JobSet", {"replicatedJobs": jobs})


def _app_wrapper(components: int) -> Json:
    secrets = [{"name": f"s{number}"} for number in range(components)]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}} | _template(imagePullSecrets=secrets)
    others = [{"apiVersion": "v1", "kind": "Secret", "metadata": each} for each in secrets[1:]]
    return _manifest("AppWrapper", {"components": [{"template": each} for each in (pod, *others)]})


def _annotated(key: str, text: str) -> Json:
    return _manifest("Job", {"template": _template()}, annotations={key: text})


_DIMENSIONS: dict[str, tuple[int, Callable[[int], Json]]] = {
    "pods": (4000, lambda n: _manifest("Job", {"template": _template(), "parallelism": n})),
    "pod sets": (18, _job_set),
    "sidecars with 32 resources": (
        limits.MOST_CONTAINERS - 1,
        lambda n: _job(initContainers=[_container(f"s{i}", 32, restartPolicy="Always") for i in range(n)]),
    ),
    "resources": (limits.MOST_RESOURCES, lambda n: _job(containers=[_container(resources=n)])),
    "affinity terms": (800, lambda n: _affinity(n, 1)),
    "values in a term": (8000, lambda n: _affinity(1, n)),
    "tolerations": (
        1500,
        lambda n: _job(tolerations=[{"key": f"k{next(_SERIAL) % 10**6}", "operator": "Exists"} for _ in range(n)]),
    ),
    "Secrets": (limits.MOST_NAMED_OBJECTS, lambda n: _job(imagePullSecrets=[{"name": f"s{i}"} for i in range(n)])),
    "variables": (
        30_000,
        lambda n: _job(containers=[_container(env=[{"name": f"V{i}", "value": "1"} for i in range(n)])]),
    ),
    "volumes": (30_000, lambda n: _job(volumes=[{"name": f"v{i}", "emptyDir": {}} for i in range(n)])),
    "bytes of one argument": (10**6, lambda n: _job(containers=[_container(args=["x" * n])])),
    "labels": (
        limits.MOST_LABELS - 1,
        lambda n: _manifest("Job", {"template": _template()}, labels={f"l{i}": "x" for i in range(n)}),
    ),
    "annotations": (
        20_000,
        lambda n: _manifest("Job", {"template": _template()}, annotations={f"a{i}": "x" for i in range(n)}),
    ),
    "preferred workers": (
        30_000,
        lambda n: _annotated(annotations.PREFERRED_CLUSTERS.key, ",".join(f"w{i}" for i in range(n))),
    ),
    "terms of a worker selector": (
        30_000,
        lambda n: _annotated(annotations.CLUSTER_SELECTOR.key, ",".join(f"!k{i}" for i in range(n))),
    ),
    "components and Secrets": (limits.MOST_PARTS, _app_wrapper),
}


def _inventory() -> Inventory:
    allocatable = dict.fromkeys((*_RESOURCES, "pods"), 110_000)
    return Inventory(Node(f"n{number}", {"host": f"n{number}"}, (), allocatable) for number in range(_NODES))


_FLEET = {f"w{number}": _inventory() for number in range(_WORKERS)}
_QUEUE = ClusterQueue(
    "cq",
    groups=(Group(tuple(_RESOURCES), (Flavor("any"),)),),
    quotas={("any", resource): Quota(10**12) for resource in _RESOURCES},
    checks=(Check("check", keys.MULTIKUEUE, True, "", tuple(_FLEET)),),
)


def _handle(encoded: bytes) -> None:
    manifest = orjson.loads(encoded)
    kind = DEFAULT_KINDS.get(manifest["kind"])
    assert kind
    problems = validation.problems(kind, manifest, None, has_default_queue=False)
    validation.warnings(kind, manifest, None)
    job = Job.of(kind, manifest)
    Standard("restricted").rejection(kind.roles(job.as_submitted()))
    demand, problem = demand_of(job, None, Priorities(), RequestRules())
    assert not (problems or problem), (problems, problem)
    waiting = replace(intake.new_workload(str(uuid.uuid4()), job), demand=demand, cluster_queue="cq")
    scheduler_cache = SchedulerCache(AdmissionFairSharing())
    scheduler_cache.replace(None, waiting)
    worker_snapshots = {
        name: WorkerSnapshot(FreeCapacity(inventory), WorkerLimits(), Counter(), {})
        for name, inventory in _FLEET.items()
    }
    (decision,) = Scheduler(Policy({"cq": _QUEUE}, {}), scheduler_cache).cycle(worker_snapshots.__getitem__, _NOW)
    assert isinstance(decision, Admission), decision
    (admitted,) = records_after(decision, lambda key: waiting, lambda: str(uuid.uuid4()), _NOW)
    assert admitted.reservation
    scheduler_cache.replace(waiting, admitted)
    json.dumps([workloads._workload_row(admitted), workload_spec.workload_manifest(admitted, job)], default=str)
    copy = remote_job(job, "origin", "attempt", admitted.reservation.grants())
    assert difference(copy, Job.of(kind, copy | {"metadata": copy["metadata"] | _STORED})) is None


def cost(make: Callable[[int], Json], size: int) -> tuple[float, float]:
    """The least CPU time of several runs in milliseconds, and the peak of what Python allocates in MiB."""
    times = []
    for _ in range(_RUNS):
        encoded = orjson.dumps(make(size))
        gc.collect()
        began = time.process_time()
        _handle(encoded)
        times.append(time.process_time() - began)
    encoded = orjson.dumps(make(size))
    tracemalloc.start()
    _handle(encoded)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times) * 1000, peak / 2**20


if __name__ == "__main__":
    gc.set_threshold(100_000, 10, 20)  # As in `hub serve`.
    print(f"{'':28} {'at most':>9} {'CPU ms':>7} {'times':>6} {'MiB':>6} {'times':>6}")
    for name, (most, make) in _DIMENSIONS.items():
        (small_cpu, small_memory), (cpu, memory) = cost(make, max(1, most // 10)), cost(make, most)
        print(f"{name:28} {most:9,} {cpu:7.1f} {cpu / small_cpu:6.1f} {memory:6.1f} {memory / small_memory:6.1f}")
