"""The aggregated API that shows each queue's pending workloads in order."""

from aiohttp import web

from hub.api.meta import timestamp
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.state.config_cache import ConfigCache
from hub.install.webhooks import VISIBILITY_GROUP, VISIBILITY_VERSIONS
from hub.jobs.registry import JobKinds
from hub.server.aggregated import Authorizer, discovery, failure, json_response, unavailable_on_failure
from hub.store.db.database import Database
from hub.store.queries.queues.pending import Pending, pending_workloads

_DEFAULT_LIMIT = 1000
_LARGEST_LIMIT = 100000
_SUMMARY = "PendingWorkloadsSummary"


class Visibility:
    def __init__(self, config_cache: ConfigCache, database: Database, authorizer: Authorizer) -> None:
        self._config_cache = config_cache
        self._database = database
        self._authorizer = authorizer

    def routes(self) -> list[web.RouteDef]:
        root = f"/apis/{VISIBILITY_GROUP}/{{version:{'|'.join(VISIBILITY_VERSIONS)}}}"
        return [
            web.get(root, _discovery),
            web.get(f"{root}/clusterqueues/{{name}}/pendingworkloads", self._summary),
            web.get(f"{root}/namespaces/{{namespace}}/localqueues/{{name}}/pendingworkloads", self._summary),
        ]

    async def _summary(self, request: web.Request) -> web.Response:
        version = request.match_info["version"]
        queue = Key(request.match_info.get("namespace", ""), request.match_info["name"])
        resource = "localqueues" if queue.namespace else "clusterqueues"
        asked = {"verb": "get", "group": VISIBILITY_GROUP, "version": version, "resource": resource}
        with unavailable_on_failure(request):
            await self._authorizer.require(request, asked | {"subresource": "pendingworkloads"} | queue._asdict())
            offset, limit = _number(request, "offset"), _number(request, "limit") or _DEFAULT_LIMIT
            await self._config_cache.opened.wait()
            waiting = await pending_workloads(
                self._database,
                self._cluster_queue(resource, queue),
                queue if queue.namespace else None,
                offset=offset,
                limit=min(limit, _LARGEST_LIMIT),
            )
        summary = {"apiVersion": f"{VISIBILITY_GROUP}/{version}", "kind": _SUMMARY, "metadata": {}}
        return json_response(summary | {"items": [_item(entry, self._config_cache.kinds) for entry in waiting]})

    def _cluster_queue(self, resource: str, queue: Key) -> str:
        if entrance := self._config_cache.policy.local_queues.get(queue):
            return entrance.cluster_queue or ""
        if self._config_cache.cluster_queues.get(queue):
            return queue.name
        raise failure(web.HTTPNotFound, f'{resource}.{VISIBILITY_GROUP} "{queue.name}" not found')


async def _discovery(request: web.Request) -> web.Response:
    """It needs no database: while it fails, no namespace on the manager can be deleted."""
    listed = [
        (name, kind, plural == "localqueues", verbs)
        for plural, queue_kind in (("clusterqueues", "ClusterQueue"), ("localqueues", "LocalQueue"))
        for name, kind, verbs in ((plural, queue_kind, []), (f"{plural}/pendingworkloads", _SUMMARY, ["get"]))
    ]
    return discovery(f"{VISIBILITY_GROUP}/{request.match_info['version']}", listed)


def _number(request: web.Request, parameter: str) -> int:
    text = request.query.get(parameter) or "0"
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise failure(web.HTTPBadRequest, f"{parameter} must be a whole number that is not negative")
    return int(text)


def _item(entry: Pending, kinds: JobKinds) -> Json:
    metadata: Json = entry.key._asdict() | {"creationTimestamp": timestamp(entry.submitted_at)}
    if kind := kinds.get(entry.job_kind):
        owner = {"apiVersion": kind.resource.api_version, "kind": kind.resource.kind}
        metadata["ownerReferences"] = [owner | {"name": entry.job_name, "uid": entry.source_uid}]
    return {
        "metadata": metadata,
        "priority": entry.priority,
        "localQueueName": entry.local_queue,
        "positionInClusterQueue": entry.position,
        "positionInLocalQueue": entry.local_position,
    }
