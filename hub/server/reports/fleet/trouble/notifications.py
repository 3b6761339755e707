"""Notifications that do not arrive, and choices of a receiver that will come to nothing.

One who may list the workers counts as an admin, and also hears of the receivers themselves.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

from hub.api import keys
from hub.api.extensions.subscriptions import Subscription
from hub.api.meta import Meta, readable_time
from hub.api.model import Json
from hub.api.wording import counted
from hub.install.finding import Level
from hub.server.reports.fleet.trouble.entries import Visible, entry
from hub.store.db.database import Transaction
from hub.store.queries import notifications

_MOST_NAMED = 10
_OVERDUE = timedelta(minutes=5)
_RECENT = timedelta(days=1)


async def of_notifications(transaction: Transaction, visible: Visible) -> list[Json]:
    is_admin, scope, now = visible.status["workers"] is not None, visible.scope, visible.now
    receivers = {each["name"]: each for each in await notifications.receivers(transaction)}
    found = [
        entry(Level.WARNING, f"receiver {name}", each["problem"])
        for name, each in receivers.items()
        if is_admin and each["problem"]
    ]
    for subject, namespace, names in _choices(visible):
        found += [entry(Level.WARNING, subject, why) for name in names if (why := _in_vain(name, namespace, receivers))]
    for job in await notifications.chosen_in_vain(transaction, scope, _MOST_NAMED) if scope else ():
        others = f" and {job['count'] - 1:,} more" if job["count"] > 1 else ""
        if why := _in_vain(job["receiver"], job["namespace"], receivers):
            found.append(entry(Level.WARNING, f"job {job['namespace']}/{job['name']}{others}", why, job))
    undelivered = await notifications.undelivered(
        transaction, scope, of_admins=is_admin, overdue=now - _OVERDUE, recent=now - _RECENT, limit=_MOST_NAMED
    )
    return [*found, *map(_undelivered, undelivered)]


def _choices(visible: Visible) -> Iterator[tuple[str, str, Iterable[str]]]:
    """Each with its subject, its namespace and the names of its receivers."""
    status, cache = visible.status, visible.config_cache
    for meta in (each.meta for each in cache.local_queues):
        if meta.key in visible.budget_scope:
            yield f"LocalQueue {meta.namespace}/{meta.name}", meta.namespace, _named_on(meta)
    for queue in cache.cluster_queues if status["queues"] is not None else ():
        yield f"queue {queue.meta.name}", "", _named_on(queue.meta)
    if status["workers"] is not None:
        yield from ((f"worker {each.meta.name}", "", _named_on(each.meta)) for each in cache.workers)
        yield "notifications.workerReceivers", "", cache.config.notifications.worker_receivers


def _named_on(meta: Meta) -> tuple[str, ...]:
    subscription = Subscription.of(meta.annotations)
    return subscription.receivers if subscription else ()


def _in_vain(name: str, namespace: str, receivers: Mapping[str, Json]) -> str | None:
    if name not in receivers:
        return f"There is no receiver {name}. Mend the name, or have an admin add a Secret of type {keys.RECEIVER}"
    allowed = receivers[name]["namespaces"]
    if namespace and allowed is not None and namespace not in allowed:
        return f"The receiver {name} may not be chosen in {namespace}. Choose another, or have an admin allow it"
    return None


def _undelivered(alike: Json) -> Json:
    count, of = alike["count"], f" of {alike['namespace']}" if alike["namespace"] else ""
    fate = "not been delivered yet" if alike["state"] == "pending" else "been given up"
    these = counted(count, "notification")
    since = readable_time(alike["since"])
    message = f"{these}{of} since {since} {'has' if count == 1 else 'have'} {fate}. {alike['error']}"
    return entry(Level.WARNING, f"receiver {alike['receiver']}", message)
