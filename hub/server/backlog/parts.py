"""Takes a submission in parts, since the API server ends a call after a minute.

A part says where it begins, so one that is sent again is not stored again. Nothing counts until the last
has come, and a manifest that is turned down takes the whole submission with it.
"""

import re
from contextlib import nullcontext

import orjson
from aiohttp import web

from hub.api.model import Json
from hub.api.resources import Resource
from hub.api.text import is_dns_label
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import InvalidObjectError
from hub.pacing import Pace
from hub.server.aggregated import failure
from hub.server.backlog import additions
from hub.server.backlog.kept_manifests import KeptManifests
from hub.server.backlog.part import Item, Part, RejectionError
from hub.server.backlog.screening import Screening
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.viewer import Viewer
from hub.store.backlog import receiving, rerunning
from hub.store.backlog.receiving import Entry
from hub.store.backlog.sweeping import sweep
from hub.store.backlog.tables import Phase
from hub.store.db.database import Database, Transaction
from hub.turns import Turns

# A row's values have at most 64 Ki characters, which JSON may spell out, and there are the columns' names.
_LARGEST_ROW = 2**19
# With one, the view of everyone's parameters could not be read.
_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")


class Parts:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database
        self._kept_manifests = KeptManifests(config_cache.kinds, database)
        # One part at a time in each, since they share the leader's event loop, and so that they keep their order.
        self._screening = Turns(1)
        self._storing = Turns(1)

    async def take(self, request: UserRequest, part: Part) -> Json:
        """A part without jobs only asks how far the submission has come, and for how many more jobs there is room."""
        screening, viewer = Screening(self._config_cache), request.viewer
        try:
            async with self._screening.taken(viewer.name) if part.has_jobs else nullcontext():
                entries = await self._screened(screening, viewer, part)
            async with self._storing.taken(viewer.name), self._database.aside(STATEMENT_SECONDS) as transaction:
                status = await self._store(transaction, viewer, part, entries)
                if not part.has_jobs:
                    stock = (await receiving.stock_of(transaction, viewer.name)).jobs
                    status["room"] = max(0, self._config_cache.config.backlog.max_jobs_per_user - stock)
        except RejectionError as rejection:
            await self._abandon(viewer, part)
            return {"rejected": rejection.report}
        if part.abandon:
            await self._abandon(viewer, part)
        return status | {"warnings": list(screening.warnings)}

    async def _screened(self, screening: Screening, viewer: Viewer, part: Part) -> list[Entry]:
        entries, allowed, pace = [], set(), Pace()
        items = await self._kept_manifests.items_of(viewer, part) if part.replaces else _items_in(part)
        for number, (manifest, parameters, replaces) in enumerate(items, part.first):
            try:
                _check_parameters(parameters or "")
                if not isinstance(manifest, dict):
                    raise InvalidObjectError("it is not a Kubernetes object")
                kind, metadata = screening.kind_of(manifest), manifest.get("metadata")
                namespace = str(metadata.get("namespace", "")) if isinstance(metadata, dict) else ""
                # First, since what else is wrong would say something about the namespace.
                if (kind.name, namespace) not in allowed:
                    await _require_right(viewer, kind.resource, namespace)
                    allowed.add((kind.name, namespace))
                screened = screening.entry(kind, manifest, f"{part.submission}/{part.fingerprint}/{number}")
                entries.append(Entry(*screened, parameters, replaces))
            except InvalidObjectError as error:
                raise RejectionError(number, str(error)) from None
            await pace.keep()
        return entries

    async def _store(self, transaction: Transaction, viewer: Viewer, part: Part, entries: list[Entry]) -> Json:
        found = await receiving.find(transaction, part.identity(viewer))
        if found and found.phase == Phase.RECEIVING and found.fingerprint != part.fingerprint:
            await receiving.abandon(transaction, found)
            found = None
        if found is None and entries and not part.first:
            found = await receiving.begin(
                transaction, part.identity(viewer), viewer.caller, part.fingerprint, part.rerun_of
            )
        if found is None:
            return {"received": 0, "complete": False, "maxRunning": None}
        if found.fingerprint != part.fingerprint:
            why = f'your submission "{part.submission}" has other manifests; give this one another name'
            raise failure(web.HTTPConflict, why)
        if found.phase != Phase.RECEIVING or not part.first <= found.received <= part.first + len(entries):
            is_complete = found.phase != Phase.RECEIVING
            return {"received": found.received, "complete": is_complete, "maxRunning": found.max_running}
        if new := entries[found.received - part.first :]:
            await additions.add(transaction, self._config_cache, viewer, part, found, new)
        if part.last:
            stored = found._replace(received=found.received + len(new))
            if part.rerun_of and not await rerunning.replace_earlier_runs(transaction, stored):
                raise RejectionError(0, "another command has just run some of these jobs again; repeat this one")
            await receiving.seal(transaction, found, viewer.caller, part.max_running)
        return {"received": found.received + len(new), "complete": part.last, "maxRunning": part.max_running}

    async def _abandon(self, viewer: Viewer, part: Part) -> None:
        """What this cannot delete at once, the leader does."""
        async with self._storing.taken(viewer.name), self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await receiving.find(transaction, part.identity(viewer))
            if found and found.phase == Phase.RECEIVING:
                await receiving.abandon(transaction, found)
                await sweep(transaction, None)


def _check_parameters(row: str) -> None:
    if len(row) > _LARGEST_ROW or ("u0000" in row and _NUL.search(row)):
        raise InvalidObjectError("its parameters are too long, or hold a NUL character")


def _items_in(part: Part) -> list[Item]:
    rows = (orjson.dumps(row).decode() for row in part.parameters)
    return [Item(manifest, next(rows, None)) for manifest in part.items]


async def _require_right(viewer: Viewer, resource: Resource, namespace: str) -> None:
    if not is_dns_label(namespace):
        raise InvalidObjectError("metadata.namespace: must be the name of a namespace")
    if not await viewer.may("create", resource, namespace):
        raise InvalidObjectError(f'User "{viewer.name}" cannot create {resource.plural} in the namespace "{namespace}"')
