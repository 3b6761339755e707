"""What one job costs in API writes and webhook calls: with the defaults, with queued Pods, and with virtual nodes.

Each setting gets a fresh sandbox with one worker. Unlike in the dispatch benchmark, the worker has its Job controller
and scheduler, and pods run for a few seconds on simulated nodes. The counts include what those write.
"""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
import yaml

from benchmarks.harness.bench import Bench, job, on
from benchmarks.harness.write_count import once_quiet
from hub.api import conditions, keys
from hub.api.meta import Meta, new_object
from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, NAMESPACES, PODS, Resource
from hub.kube.client import Cluster
from hub.sandbox import fleet_objects
from hub.sandbox.layout import MANAGER, Shape

_LOCAL = "local"
_RUN = ["sh", "-c", "sleep 3"]
_GROUP_SIZE = 4
_AT_ONCE = 8
"""Too few for any write to wait for a place in a budget, where a later one could make it needless."""
_POLL_SECONDS = 0.5
# These are written at most once a second for all jobs together, so their share would measure the machine's speed.
_BY_TIME = ("clusterqueues/status", "localqueues/status")


class Setting(StrEnum):
    DEFAULTS = "defaults"
    PODS = "pods"
    VIRTUAL_NODES = "virtual-nodes"


class _Work(NamedTuple):
    title: str
    resource: Resource
    namespace: str
    manifest: Callable[[int], Json]


def _job(namespace: str, number: int) -> Json:
    manifest = job(f"job-{number}", namespace)
    manifest["spec"]["template"]["spec"]["containers"][0]["command"] = _RUN
    return manifest


def _pod(number: int) -> Json:
    pod = new_object(PODS, f"pod-{number}", "default", spec=_job("default", number)["spec"]["template"]["spec"])
    pod["metadata"]["labels"] = {keys.QUEUE_NAME: fleet_objects.NAME}
    return pod


def _member(number: int) -> Json:
    pod = _pod(number)
    pod["metadata"] |= {"name": f"member-{number}", "annotations": {keys.POD_GROUP_COUNT: str(_GROUP_SIZE)}}
    pod["metadata"]["labels"][keys.POD_GROUP_NAME] = f"group-{number // _GROUP_SIZE}"
    return pod


_JOBS = (
    _Work("Job on the worker", JOBS, "default", partial(_job, "default")),
    _Work("Job on the manager", JOBS, _LOCAL, partial(_job, _LOCAL)),
)
_PODS = (
    _Work("Pod on the worker", PODS, "default", _pod),
    _Work(f"Pod of a group of {_GROUP_SIZE} on the worker", PODS, "default", _member),
)


async def _measure(bench: Bench, works: tuple[_Work, ...], count: int) -> None:
    await _add_local_queue(bench.manager)
    for work in works:
        await _run(bench.manager, work, range(_AT_ONCE))  # The first ones also pay for what is done once.
        before, _ = await once_quiet(bench.sandbox)
        for first in range(_AT_ONCE, _AT_ONCE + count, _AT_ONCE):
            await _run(bench.manager, work, range(first, first + _AT_ONCE))
        after, _ = await once_quiet(bench.sandbox)
        writes = {what: n for what, n in (after.writes - before.writes).items() if what.split()[2] not in _BY_TIME}
        print(f"  For each {work.title}")
        for side in (MANAGER, "workers"):
            _print(f"Writes on the {side}", Counter({w: n for w, n in writes.items() if w.startswith(side)}), count)
        _print("Calls to the hub's admission webhooks", after.admissions - before.admissions, count)


async def _add_local_queue(manager: Cluster) -> None:
    _, (_, queue), (_, entrance) = fleet_objects.queue_objects(1)
    queue["metadata"]["name"] = entrance["metadata"]["namespace"] = entrance["spec"]["clusterQueue"] = _LOCAL
    await manager.create(NAMESPACES, new_object(NAMESPACES, _LOCAL))
    await manager.create(CLUSTER_QUEUES, queue)
    await manager.create(LOCAL_QUEUES, entrance)


async def _run(manager: Cluster, work: _Work, numbers: range) -> None:
    """Submits as a user would, without the field manager that lets the hub skip its webhooks."""
    path = work.resource.path(work.namespace)
    for number in numbers:
        await manager.call_once("POST", path, work.manifest(number))
    while not all(map(_has_succeeded, (await manager.call("GET", path))["items"])):
        await asyncio.sleep(_POLL_SECONDS)
        await _end_local_pods(manager)


def _has_succeeded(manifest: Json) -> bool:
    status = manifest["status"]
    return status.get("phase") == "Succeeded" or conditions.is_true(status.get("conditions", ()), "Complete")


async def _end_local_pods(manager: Cluster) -> None:
    """The manager has no nodes, so this plays their kubelet, with one write."""
    pending = await manager.call("GET", PODS.path(_LOCAL), query={"fieldSelector": "status.phase=Pending"})
    for pod in pending["items"]:
        await manager.patch(PODS, Meta.of(pod), {"status": {"phase": "Succeeded"}}, "status", if_unchanged=False)


def _print(title: str, amounts: Counter[str], count: int) -> None:
    print(f"    {title}: {amounts.total() / count:.1f}")
    for what, amount in amounts.most_common():
        print(f"      {amount / count:6.2f}  {what}", flush=True)


def _shape(setting: Setting, file: Path) -> Shape:
    shape = Shape(workers=1, relayed=False)
    if setting is Setting.DEFAULTS:
        return shape
    file.write_text(yaml.safe_dump({"integrations": {"frameworks": ["batch/job", "pod", "deployment", "statefulset"]}}))
    return replace(shape, hub_config=str(file), virtual_nodes=setting is Setting.VIRTUAL_NODES)


def main(
    rounds: Annotated[int, typer.Option(min=1, help=f"Of {_AT_ONCE} Jobs or Pods each.")] = 5,
    only: Annotated[list[Setting] | None, typer.Option(help="Can be repeated.")] = None,
) -> None:
    for setting in only or Setting:
        print(f"\n{setting}", flush=True)
        works = _JOBS if setting is Setting.DEFAULTS else _JOBS + _PODS
        with tempfile.TemporaryDirectory() as directory:
            on(_shape(setting, Path(directory, "config.yaml")), partial(_measure, works=works, count=rounds * _AT_ONCE))


if __name__ == "__main__":
    typer.run(main)
