"""Reads the jobs above a job from the API server, since each kind has its own watch and a cache can be behind."""

from hub.api import keys
from hub.api.meta import Owner, controller_of
from hub.api.model import Json
from hub.api.resources import DEPLOYMENTS, LEADER_WORKER_SETS, REPLICA_SETS, STATEFUL_SETS, Key, Resource
from hub.config import Config
from hub.jobs.job import Job
from hub.jobs.manifest import label
from hub.jobs.pod_admission.parents import SET_NAME
from hub.jobs.registry import MOST_ANCESTORS, JobKinds
from hub.kube.client import Cluster


async def queued_ancestors(
    cluster: Cluster, kinds: JobKinds, config: Config, namespace: str, owner: Owner | None
) -> list[Job]:
    """From `owner` to the topmost one that asks for a queue. Empty if none does."""
    found, depth = [], 0
    for _ in range(MOST_ANCESTORS):
        kind = kinds.of(owner)
        parent = owner and kind and await cluster.get(kind.resource, Key(namespace, owner.name))
        if not (owner and kind and parent and parent["metadata"]["uid"] == owner.uid):
            break
        found.append((kind, parent))
        if label(parent, keys.QUEUE_NAME) is not None or config.manage_jobs_without_queue_name:
            depth = len(found)
        owner = controller_of(parent)
    return [Job.of(kind, manifest) for kind, manifest in found[:depth]]


async def pod_parent(
    cluster: Cluster, namespace: str, owner: Owner | None
) -> tuple[tuple[Resource, Json] | None, Owner | None]:
    """The Deployment, StatefulSet or LeaderWorkerSet above a Pod with that owner, and the next owner after those."""
    parent = None
    for resource in (REPLICA_SETS, DEPLOYMENTS, STATEFUL_SETS):
        if owner is None or (owner.api_version, owner.kind) != (resource.api_version, resource.kind):
            continue
        found = await cluster.get(resource, Key(namespace, owner.name))
        if found is None or found["metadata"]["uid"] != owner.uid:
            break
        # The StatefulSet of a replica's workers is owned by their leader, so the label is the shorter way.
        if resource is STATEFUL_SETS and (name := label(found, SET_NAME)):
            whole = await cluster.get(LEADER_WORKER_SETS, Key(namespace, name))
            return ((LEADER_WORKER_SETS, whole), controller_of(whole)) if whole else (None, owner)
        parent, owner = (resource, found), controller_of(found)
    return parent, owner
