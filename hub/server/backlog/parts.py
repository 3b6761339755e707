"""Takes a submission in parts, since the API server ends a call after a minute.

A part says where it begins, so one that is sent again is not stored again. Nothing counts until the last
has come, and a manifest that is turned down takes the whole submission with it.
"""

from contextlib import nullcontext
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

from hub.api.model import Count, Json, Label, Model
from hub.api.resources import Resource
from hub.api.text import is_dns_label
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import InvalidObjectError
from hub.pacing import Pace
from hub.server.aggregated import failure
from hub.server.backlog.screening import Screening
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.viewer import Viewer
from hub.store.backlog import receiving
from hub.store.backlog.receiving import Entry, Submission
from hub.store.backlog.sweeping import sweep
from hub.store.backlog.tables import Phase
from hub.store.db.database import Database, Transaction
from hub.turns import Turns

# The leader goes through all groups whenever it creates jobs.
_MOST_GROUPS = 2000


class Part(Model):
    submission: Label
    namespace: Label
    fingerprint: Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]
    """Of all the manifests. It tells a repetition from another submission under the same name."""
    first: Count = 0
    items: Annotated[list[Any], Field(max_length=5000)] = []  # noqa: RUF012
    parameters: Annotated[list[dict[str, str]], Field(max_length=5000)] = []  # noqa: RUF012
    """One row for each item, or none."""
    max_running: Annotated[Count, Field(ge=1)] | None = None
    """That of the last part counts."""
    last: bool = False
    abandon: bool = False

    def identity(self, viewer: Viewer) -> receiving.Identity:
        return receiving.Identity(self.submission, viewer.name, self.namespace)


class _RejectionError(Exception):
    def __init__(self, number: int, why: str) -> None:
        self.report = {"number": number, "message": why}


class Parts:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database
        # One part at a time in each, since they share the leader's event loop, and so that they keep their order.
        self._screening = Turns(1)
        self._storing = Turns(1)

    async def take(self, request: UserRequest, part: Part) -> Json:
        """A part without items only asks how far the submission has come, and for how many more jobs there is room."""
        screening, viewer = Screening(self._config_cache), request.viewer
        try:
            async with self._screening.taken(viewer.name) if part.items else nullcontext():
                entries = await self._screened(screening, viewer, part)
            async with self._storing.taken(viewer.name), self._database.aside(STATEMENT_SECONDS) as transaction:
                status = await self._store(transaction, viewer, part, entries)
                if not part.items:
                    stock = (await receiving.stock_of(transaction, viewer.name)).jobs
                    status["room"] = max(0, self._config_cache.config.backlog.max_jobs_per_user - stock)
        except _RejectionError as rejection:
            await self._abandon(viewer, part)
            return {"rejected": rejection.report}
        if part.abandon:
            await self._abandon(viewer, part)
        return status | {"warnings": list(screening.warnings)}

    async def _screened(self, screening: Screening, viewer: Viewer, part: Part) -> list[Entry]:
        entries, allowed, pace = [], set(), Pace()
        for number, manifest in enumerate(part.items, part.first):
            try:
                if not isinstance(manifest, dict):
                    raise InvalidObjectError("it is not a Kubernetes object")
                kind, metadata = screening.kind_of(manifest), manifest.get("metadata")
                namespace = str(metadata.get("namespace", "")) if isinstance(metadata, dict) else ""
                # First, since what else is wrong would say something about the namespace.
                if (kind.name, namespace) not in allowed:
                    await _require_right(viewer, kind.resource, namespace)
                    allowed.add((kind.name, namespace))
                entries.append(screening.entry(kind, manifest, f"{part.submission}/{part.fingerprint}/{number}"))
            except InvalidObjectError as error:
                raise _RejectionError(number, str(error)) from None
            await pace.keep()
        return entries

    async def _store(self, transaction: Transaction, viewer: Viewer, part: Part, entries: list[Entry]) -> Json:
        found = await receiving.find(transaction, part.identity(viewer))
        if found and found.phase == Phase.RECEIVING and found.fingerprint != part.fingerprint:
            await receiving.abandon(transaction, found)
            found = None
        if found is None and entries and not part.first:
            found = await receiving.begin(transaction, part.identity(viewer), viewer.caller, part.fingerprint)
        if found is None:
            return {"received": 0, "complete": False, "maxRunning": None}
        if found.fingerprint != part.fingerprint:
            why = f'your submission "{part.submission}" has other manifests; give this one another name'
            raise failure(web.HTTPConflict, why)
        if found.phase != Phase.RECEIVING or not part.first <= found.received <= part.first + len(entries):
            is_complete = found.phase != Phase.RECEIVING
            return {"received": found.received, "complete": is_complete, "maxRunning": found.max_running}
        if new := entries[found.received - part.first :]:
            await self._append(transaction, viewer, part, found, new)
        if part.last:
            await receiving.seal(transaction, found, viewer.caller, part.max_running)
        return {"received": found.received + len(new), "complete": part.last, "maxRunning": part.max_running}

    async def _append(
        self, transaction: Transaction, viewer: Viewer, part: Part, submission: Submission, entries: list[Entry]
    ) -> None:
        taken = await receiving.namespaces_with(transaction, part.submission, submission)
        holders = await receiving.namesakes(transaction, submission, entries)
        for number, (name, group_key, *_) in enumerate(entries, submission.received):
            if group_key.namespace in taken:
                raise _RejectionError(number, f"its namespace already has a submission {part.submission}")
            if holder := holders.get(job := (name, group_key.namespace, group_key.job_kind)):
                where = "comes earlier" if holder == part.submission else f"waits in submission {holder}"
                raise _RejectionError(number, f"another {group_key.job_kind} named {name} {where}")
            holders[job] = part.submission
        entrances = self._config_cache.policy.local_queues
        queues = {
            group_key: entrance.cluster_queue if (entrance := entrances.get(group_key.entrance)) else None
            for group_key in dict.fromkeys(entry.group_key for entry in entries)
        }
        await receiving.append(transaction, submission, entries, queues)
        (jobs, groups, _), most = (
            await receiving.stock_of(transaction, viewer.name),
            self._config_cache.config.backlog.max_jobs_per_user,
        )
        if jobs > most:
            why = f"backlog.maxJobsPerUser allows you {most} jobs, counting those cancelled in the last day"
            raise _RejectionError(submission.received + max(0, len(entries) - jobs + most), why)
        if groups > _MOST_GROUPS:
            why = f"you may have {_MOST_GROUPS} groups of like jobs waiting; submit more jobs at a time"
            raise _RejectionError(submission.received, why)

    async def _abandon(self, viewer: Viewer, part: Part) -> None:
        """What this cannot delete at once, the leader does."""
        async with self._storing.taken(viewer.name), self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await receiving.find(transaction, part.identity(viewer))
            if found and found.phase == Phase.RECEIVING:
                await receiving.abandon(transaction, found)
                await sweep(transaction, None)


async def _require_right(viewer: Viewer, resource: Resource, namespace: str) -> None:
    if not is_dns_label(namespace):
        raise InvalidObjectError("metadata.namespace: must be the name of a namespace")
    if not await viewer.may("create", resource, namespace):
        raise InvalidObjectError(f'User "{viewer.name}" cannot create {resource.plural} in the namespace "{namespace}"')
