"""From the name that a user gave to the workload and the attempt that they mean."""

import uuid

from aiohttp import web

from hub.api import keys
from hub.api.model import Json
from hub.jobs.registry import JobKinds
from hub.server.aggregated import failure
from hub.server.reports.backlog import as_workload
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import backlog, workloads

_WORKLOAD = ("workload", "wl", "kwl", "kueueworkload")


async def namesakes(request: UserRequest, database: Database, kinds: JobKinds) -> list[Json]:
    """Never none. The first is the one that is meant: the one that has not ended, or else the newest."""
    namespace, name, kind = request.namespace, request.text("name"), request.text("kind").lower()
    scope = await request.viewer.required_scope(namespace)
    async with database.aside(STATEMENT_SECONDS) as transaction:
        found = await workloads.named(transaction, scope, name, _id(request))
        uncreated = [] if _id(request) else await backlog.named(transaction, scope, name)
    ids = {each["id"] for each in found}
    found += [each for each in (as_workload(job, kinds) for job in uncreated) if each["id"] not in ids]
    found.sort(key=lambda each: (each["endedAt"] is not None, -each["submittedAt"].timestamp()))
    if kind.partition(".")[0].removesuffix("s") in _WORKLOAD:
        found = [each for each in found if each["name"] == name]
    elif kind:
        found = [each for each in found if each["jobName"] == name and _is_a(each["jobKind"], kind, kinds)]
    if not found:
        what = f"{request.text('kind')}/{name}" if kind else name
        hint = f"It queues jobs that have the label {keys.QUEUE_NAME}, and forgets them after history.retention"
        raise failure(web.HTTPNotFound, f'the hub knows no job "{what}" in the namespace "{namespace}". {hint}')
    rivals = [each for each in found if each["endedAt"] is None] or found
    if len(names := sorted({f"{each['jobKind'] or 'Workload'}/{name}" for each in rivals})) > 1 and not kind:
        raise failure(web.HTTPConflict, f"several kinds of job have that name; say {' or '.join(names)}")
    return [each for each in found if each["jobKind"] == found[0]["jobKind"]]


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


def _is_a(stored: str, said: str, kinds: JobKinds) -> bool:
    """Its kind or plural, with or without the group, as kubectl takes them."""
    if (kind := kinds.get(stored)) is None:
        return said in (stored.lower(), stored.lower().partition(".")[0])
    word, _, group = said.partition(".")
    resource = kind.resource
    groups = ("", resource.group, f"{resource.version}.{resource.group}")
    return word in (resource.kind.lower(), resource.plural) and group in groups
