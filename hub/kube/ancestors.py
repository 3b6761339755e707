"""Reads the jobs above a job from the API server, since each kind has its own watch and a cache can be behind."""

from hub.api import keys
from hub.api.meta import Owner, controller_of
from hub.api.resources import Key
from hub.config import Config
from hub.jobs.job import Job
from hub.jobs.manifest import label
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
