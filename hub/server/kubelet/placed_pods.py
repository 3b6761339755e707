"""From a pod on a virtual Node to the pod that it stands for.

What the manager's pod says of itself is only a claim. The database must have that attempt in that namespace and on
that worker, and the worker's pod must be the very one that is named.
"""

from dataclasses import dataclass

from aiohttp import web

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.controllers.virtual_nodes.node import is_virtual, node_name
from hub.kube.client import Cluster
from hub.server.user_request import STATEMENT_SECONDS
from hub.store.db.database import Database
from hub.store.queries.placements import Placement, placement_of


@dataclass(frozen=True)
class PlacedPod:
    meta: Meta
    status: Json
    placement: Placement

    async def is_on(self, worker: Cluster) -> bool:
        # A list, since the hub's role on a worker need not let it get a pod.
        named = {"fieldSelector": f"metadata.name={self.meta.name}"}
        answer = await worker.call("GET", PODS.path(self.meta.namespace), query=named)
        wanted = (self.meta.annotations[keys.REMOTE_UID], self.placement.attempt)
        return any((each.uid, each.labels.get(keys.ATTEMPT)) == wanted for each in map(Meta.of, answer["items"] or ()))


async def placed_pod(manager: Cluster, database: Database, key: Key) -> PlacedPod:
    pod = await manager.get(PODS, key)
    if pod and is_virtual(node := pod["spec"].get("nodeName")):
        meta = Meta.of(pod)
        async with database.aside(STATEMENT_SECONDS) as transaction:
            placement = await placement_of(transaction, key.namespace, meta.annotations.get(keys.ATTEMPT, ""))
        if placement and node_name(placement.worker) == node and keys.REMOTE_UID in meta.annotations:
            return PlacedPod(meta, pod.get("status") or {}, placement)
    raise web.HTTPNotFound(text=f'the hub knows of no pod "{key}" that it has placed on a worker')
