"""`hub migrate back`: makes the manager's unfinished jobs and Workloads as Kueue would have them.

Kueue clears a field of a status by leaving it out of a server-side apply, which works only for a field that
nobody else owns. An admission that the hub has written would otherwise outlive every eviction.
"""

from contextlib import suppress

from hub.api import keys
from hub.api.aggregated import operations
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, WORKLOADS, Key
from hub.controllers.dispatch.kueue_adoption import unfinished
from hub.errors import ClusterError, ConfigError, NotFoundError
from hub.install.membership.changes import replanned
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.patches import patched

_LEADER = "federation-hub-leader"
_KUEUE = {"manager": "kueue-admission", "operation": "Apply", "subresource": "status"}
_CLEARED = ("admission", "admissionChecks", "clusterName", "nominatedClusterNames", "requeueState", "resourceRequests")


async def hand_back(manager: Cluster, kinds: JobKinds, namespace: str) -> int:
    """Returns how many Workloads there are. Safe to repeat."""
    with suppress(ClusterError):
        await manager.call_once("GET", operations.FORGET_WORKER.root)
        raise ConfigError("the hub still answers, and would undo this; scale it to zero, or stop `hub serve`")
    if await manager.listed(PODS, namespace, {"labelSelector": f"app.kubernetes.io/name={_LEADER}"}):
        raise ConfigError(f"{_LEADER} still has pods, which would undo this; scale that Deployment to zero")
    found = await unfinished(manager, kinds)
    for seen, job in found:
        with suppress(NotFoundError):
            # After an eviction by Kueue, a later hub would take the job to be on hold.
            if job and job.running_attempt:
                unstamped = {"metadata": {"annotations": dict.fromkeys((keys.ATTEMPT, keys.BEFORE_START))}}
                await manager.patch(job.kind.resource, job.meta, unstamped, if_unchanged=False)
            await _hand_over_status(manager, seen.meta.key)
    return len(found)


@replanned
async def _hand_over_status(manager: Cluster, key: Key) -> None:
    workload = await manager.call("GET", WORKLOADS.path(*key))
    entries = workload["metadata"].get("managedFields", [])
    if (changed := owned_by_kueue(entries)) != entries:
        await manager.patch(WORKLOADS, Meta.of(workload), {"metadata": {"managedFields": changed}})


def owned_by_kueue(entries: list[Json]) -> list[Json]:
    """From and to `metadata.managedFields`."""
    kept, moved = [], dict[str, Json]()
    for entry in entries:
        if (entry["manager"], entry.get("subresource")) == (keys.FIELD_MANAGER, "status"):
            owned = entry["fieldsV1"].get("f:status", {})
            moved = patched(moved, {name: owned[name] for name in owned if name.removeprefix("f:") in _CLEARED})
            entry = entry | {"fieldsV1": {"f:status": {name: owned[name] for name in owned if name not in moved}}}
        kept.append(entry)
    if not moved:
        return entries
    kueues = [entry for entry in kept if _KUEUE.items() <= entry.items()]
    base = kueues[0] if kueues else _KUEUE | {"apiVersion": WORKLOADS.api_version, "fieldsType": "FieldsV1"}
    return [*(entry for entry in kept if entry not in kueues), patched(base, {"fieldsV1": {"f:status": moved}})]
