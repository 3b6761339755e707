"""From the name that a user gave to the workload and the attempt that they mean."""

import uuid

from aiohttp import web

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import JobKinds, means_a_workload
from hub.kube.client import Cluster
from hub.kube.jobs.pods import queued_pod
from hub.server.aggregated import failure
from hub.server.reports.backlog_job import as_workload
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import workloads
from hub.store.queries.rows import Scope


class Lookup:
    def __init__(self, database: Database, kinds: JobKinds, manager: Cluster) -> None:
        self._database = database
        self._kinds = kinds
        self._manager = manager

    async def subject(self, request: UserRequest, scope: Scope | None = None) -> tuple[Json, Json | None]:
        """The workload and the attempt."""
        workload, *_ = await self.namesakes(request, scope)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            attempt = chosen_attempt(request, await workloads.attempts(transaction, workload))
        return workload, attempt and {name: value for name, value in attempt.items() if name != "exitCodes"}

    async def namesakes(self, request: UserRequest, scope: Scope | None = None) -> list[Json]:
        """Never none. The first is the one that is meant: the one that has not ended, or else the newest."""
        namespace, name, kind = request.namespace, request.text("name"), request.text("kind").lower()
        scope = scope or await request.viewer.required_scope(namespace)
        found = await self._named(request, scope, name, kind)
        if all(each["endedAt"] for each in found) and (group := await self._group_with(request, name, kind)):
            of_group = await self._named(request, scope, group, POD.name.lower())
            found = [each | {"member": name} for each in of_group] or found
        if not found:
            what = f"{request.text('kind')}/{name}" if kind else name
            hint = f"It queues jobs that have the label {keys.QUEUE_NAME}, and forgets them after history.retention"
            raise failure(web.HTTPNotFound, f'the hub knows no job "{what}" in the namespace "{namespace}". {hint}')
        rivals = [each for each in found if each["endedAt"] is None] or found
        if len(names := sorted({f"{each['jobKind'] or 'Workload'}/{name}" for each in rivals})) > 1 and not kind:
            raise failure(web.HTTPConflict, f"several kinds of job have that name; say {' or '.join(names)}")
        return [each for each in found if each["jobKind"] == found[0]["jobKind"]]

    async def _named(self, request: UserRequest, scope: Scope, name: str, kind: str) -> list[Json]:
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await workloads.named(transaction, scope, name, workload_id := _id(request))
            in_backlog = await workloads.named_in_backlog(transaction, scope, name)
        ids, uncreated = {each["id"] for each in found}, (as_workload(job, self._kinds) for job in in_backlog)
        found += [each for each in uncreated if each["id"] not in ids and workload_id in (None, each["id"])]
        found.sort(key=lambda each: (each["endedAt"] is not None, -each["submittedAt"].timestamp()))
        if means_a_workload(kind):
            return [each for each in found if each["name"] == name]
        if kind:
            return [each for each in found if each["jobName"] == name and self._kinds.is_called(each["jobKind"], kind)]
        return found

    async def _group_with(self, request: UserRequest, name: str, kind: str) -> str | None:
        """A Pod of a group, such as a StatefulSet's, is no job of its own, but its name is the one that users know."""
        may_be_a_pod = self._kinds.pod_frameworks and (not kind or self._kinds.is_called(POD.name, kind))
        if not (may_be_a_pod and await request.viewer.may("get", PODS, request.namespace, name)):
            return None
        member = await queued_pod(self._manager, Key(request.namespace, name))
        return member.group if member else None


def chosen_attempt(request: UserRequest, attempts: list[Json]) -> Json | None:
    """By default the one that lasts, else the last that started."""
    if number := request.number("attempt", 1, 2**31 - 1):
        if found := [attempt for attempt in attempts if attempt["number"] == number]:
            return found[-1]
        raise failure(web.HTTPNotFound, f"the job has no attempt {number}; it has had {len(attempts)}")
    return next((a for a in reversed(attempts) if a["startedAt"] or not a["endedAt"]), None)


def _id(request: UserRequest) -> str | None:
    try:
        return str(uuid.UUID(text)) if (text := request.text("id")) else None
    except ValueError:
        raise failure(web.HTTPBadRequest, "id must be the id of a workload") from None
