"""From a resource as people say it, such as `gpu`, to its full name."""

from collections.abc import Collection

from aiohttp import web

from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import failure


def of_queues(config_cache: ConfigCache, names: Collection[str] | None) -> set[str]:
    """Those that have quota in these ClusterQueues, or with None in any, and those that every cluster has."""
    queues = (q for q in config_cache.policy.cluster_queues.values() if names is None or q.name in names)
    return {"cpu", "memory", "ephemeral-storage"}.union(*(queue.covered for queue in queues))


def meant(said: str, known: Collection[str]) -> str | None:
    """The domain may be left out, as `hub status` does, and neither case nor a plural matters."""
    if said in known:
        return said
    words = {said.lower(), said.lower().removesuffix("s")}
    found = sorted(name for name in known if words & {name.lower(), name.lower().rpartition("/")[2]})
    if len(found) > 1:
        raise failure(web.HTTPBadRequest, f"several resources are called {said!r}; say {' or '.join(found)}")
    return found[0] if found else None
