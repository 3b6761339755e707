"""The report `idle`: jobs that hold GPUs and do not use them."""

from hub.api.extensions.annotations import PROMETHEUS
from hub.api.model import Json
from hub.controllers.state.config_cache import ConfigCache
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries.accounting import gpu_use

_MOST_IDLE = 200
_MOST_LEAST_USED = 10


class Idle:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def idle(self, request: UserRequest) -> Json:
        """The days choose only the attempts in `leastUsed`. `items` are the jobs that are idle now."""
        scope, days = await request.viewer.required_scope(request.namespace), request.days()
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            items, count = await gpu_use.idle_jobs(transaction, scope, _MOST_IDLE)
            least_used = await gpu_use.least_used(transaction, scope, days, _MOST_LEAST_USED)
        settings, workers = self._config_cache.config.gpu_use, self._config_cache.workers
        return {
            "from": days[0],
            "to": days[1],
            "sampled": bool(least_used) or any(PROMETHEUS.key in worker.meta.annotations for worker in workers),
            "thresholdPercent": settings.idle_percent,
            "afterSeconds": settings.idle_after.total_seconds(),
            "count": count,
            "items": items,
            "leastUsed": least_used,
        }
