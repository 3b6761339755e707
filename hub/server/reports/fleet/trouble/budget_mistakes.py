"""Budgets and prices that do not do what their author meant. Only one who may list the object is told."""

from collections.abc import Collection, Iterator

from hub.api.extensions.annotations import BUDGET, ON_BUDGET_SPENT, PRICES
from hub.api.extensions.budgets import COST
from hub.api.model import Json
from hub.api.resources import Key
from hub.config import Config
from hub.errors import InvalidObjectError
from hub.install.finding import Level
from hub.jobs.pods.claims import class_of, resource_of
from hub.scheduling.config.policy import ClusterQueue
from hub.server.reports.fleet.budgets import queue_of
from hub.server.reports.fleet.trouble.entries import Visible, entry
from hub.store.db.database import Transaction
from hub.store.queries.accounting import budgets


async def of_queues(transaction: Transaction, visible: Visible) -> list[tuple[Key, str]]:
    measures = list(dict.fromkeys((queue_of(each), each["measure"]) for each in visible.status["budgets"] or ()))
    priced = await budgets.priced(transaction) if any(measure == COST for _, measure in measures) else set()
    policy, config = visible.config_cache.policy, visible.config_cache.config
    found = list(_without_a_budget(visible))
    for key, measure in measures:
        queue = policy.behind(key) if key.namespace else policy.cluster_queues.get(key.name)
        # Anyone who may make a LocalQueue can point it at another team's queue.
        if not (queue and _may_list(visible, key) and Key("", queue.name) in visible.budget_scope):
            continue
        if measure == COST and not has_a_price(queue, priced, config):
            lack = f"nothing that ClusterQueue {queue.name} can use has a price"
            found.append((key, f"Its budget in money counts nothing: {lack}. Set {PRICES.key} on a flavor of it"))
        elif measure != COST and not may_be_requested(measure, queue, config):
            lack = f"ClusterQueue {queue.name} has quota only for {', '.join(sorted(queue.covered)) or 'nothing'}"
            found.append((key, f"Its budget for {measure} may be misspelt: {lack}"))
        elif requested := charged_as(measure, config):
            counted = {each for other, each in measures if other == key}
            if missing := ", ".join(sorted(requested - counted)):
                message = f"Its budget for {measure} leaves out {missing}, although its quota is charged for that"
                found.append((key, f"{message}. Budgets count what pods request, so add one by that name"))
    return found


def of_flavors(visible: Visible) -> Iterator[Json]:
    for flavor in visible.config_cache.flavors if visible.budget_scope.sees_flavors else ():
        try:
            PRICES.of(flavor.meta.annotations)
        except InvalidObjectError as error:
            message = f"Its prices cannot be read, so those that it had before still count: {error}"
            yield entry(Level.WARNING, f"flavor {flavor.meta.name}", message)


def _without_a_budget(visible: Visible) -> Iterator[tuple[Key, str]]:
    config_cache = visible.config_cache
    for meta in (each.meta for each in (*config_cache.cluster_queues, *config_cache.local_queues)):
        if ON_BUDGET_SPENT.key in meta.annotations and _may_list(visible, meta.key):
            declared = config_cache.policy.budgets.get(meta.key)
            if not (declared and (declared.budgets or declared.fault)):
                yield meta.key, f"{ON_BUDGET_SPENT.key} has no effect, since the same queue has no {BUDGET.key}"


def _may_list(visible: Visible, queue: Key) -> bool:
    return queue in visible.budget_scope if queue.namespace else visible.budget_scope.cluster_queues is None


def has_a_price(queue: ClusterQueue, priced: Collection[tuple[str | None, str | None, str]], config: Config) -> bool:
    slots = [(flavor, each) for flavor, quota in queue.quotas for each in (quota, *charged_as(quota, config))]
    of_flavors = ((flavor, None, resource) for flavor, resource in slots)
    of_offers = ((None, worker, resource) for worker in queue.workers for _, resource in slots)
    return any(each in priced for each in (*of_flavors, *of_offers))


def charged_as(quota: str, config: Config) -> set[str]:
    """The other resources for which that quota is charged."""
    rules = config.resources
    claimed = {resource_of(device_class) for device_class, name in rules.device_quotas.items() if name == quota}
    return (claimed | {each.input for each in rules.transformations if quota in each.outputs}) - {quota}


def may_be_requested(resource: str, queue: ClusterQueue, config: Config) -> bool:
    """A budget counts what pods request, and the configuration can exempt that from quota, or charge another name."""
    rules = config.resources
    is_exempt = rules.quota_check_strategy == "IgnoreUndeclared" or resource.startswith(rules.exclude_resource_prefixes)
    quota = rules.device_quotas.get(class_of(resource) or "", resource)
    return quota in queue.covered or is_exempt or any(each.input == resource for each in rules.transformations)
