"""What must hold before a replica competes for the lease: no Kueue beside it, a usable schema, the right origin."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from hub.api.resources import KUBE_SYSTEM, NAMESPACES
from hub.config import Config
from hub.controllers.dispatch import kueue_adoption
from hub.errors import ClusterError, RivalError
from hub.jobs.registry import JobKinds
from hub.kube import kueue
from hub.kube.client import Cluster
from hub.lifecycle.transitions.kueue_adoption import origin_to_keep
from hub.store.db.database import Database
from hub.store.leader import settings
from hub.store.migrate import migrate

_WATCH_SECONDS = 10


class Preconditions:
    def __init__(self, config: Config, manager: Cluster, kinds: JobKinds, database: Database) -> None:
        self._config = config
        self._manager = manager
        self._kinds = kinds
        self._database = database
        self._origin: str | None = None
        self._has_adopted = False

    async def met(self) -> str:
        """Returns the origin. Kueue comes late, so that other faults show before anyone takes it away."""
        self._origin = origin = self._origin or await self._find_origin()
        await migrate(self._database)
        await self._require_no_kueue()
        async with self._database.transaction() as transaction:
            claimed = await settings.origin(transaction)
        # Before the claim, which would tie the database to an origin that is not Kueue's.
        if claimed is None and not self._config.adopt_from_kueue:
            await kueue_adoption.require_none_started(self._manager, self._kinds)
        async with self._database.transaction() as transaction:
            await settings.claim_origin(transaction, origin)
        if self._config.adopt_from_kueue and not self._has_adopted:
            await kueue_adoption.stamp_on_manager(self._manager, self._kinds)
            self._has_adopted = True
        return origin

    async def keep_watch(self) -> NoReturn:
        """A GitOps agent may well scale Kueue up again."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(ClusterError):
                await self._require_no_kueue()

    async def _require_no_kueue(self) -> None:
        try:
            await kueue.require_out_of_the_way(self._manager, self._config.namespace)
        except RivalError:
            self._has_adopted = False
            raise

    async def _find_origin(self) -> str:
        """The default is unique to the manager, and the same after the database is lost."""
        configured = self._config.multi_kueue.origin
        if self._config.adopt_from_kueue:
            found = await kueue.configuration(self._manager, self._config.namespace)
            return origin_to_keep(found[1] if found else None, configured)
        if configured:
            return configured
        kube_system = await self._manager.call("GET", NAMESPACES.path(*KUBE_SYSTEM))
        return f"hub-{kube_system['metadata']['uid']}"
