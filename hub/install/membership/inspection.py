"""`hub cluster check`. What the user may not read is reported as unchecked, never as missing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime

from hub.api.aggregated import operations
from hub.api.extensions.annotations import COPY_DEPENDENCIES
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import LOCAL_QUEUES, MULTIKUEUE_CLUSTERS, MULTIKUEUE_CONFIGS, NAMESPACES, SECRETS, SERVICES, Key
from hub.config import Config
from hub.controllers.workers.access import may_create
from hub.errors import ClusterError, ForbiddenError, KubeconfigError
from hub.install.finding import Finding, Level
from hub.install.membership import findings
from hub.install.membership.changes import require_hub
from hub.install.membership.findings import Listings
from hub.install.membership.reading import holds, name_of, secret_of, workers_in
from hub.jobs.pods.pod_security import ENFORCE, Standard
from hub.kube.client import Cluster
from hub.kube.credentials.expiry import ExpiringCluster
from hub.kube.credentials.kubeconfig import connect_worker, kubeconfig_in
from hub.kube.discovery import served
from hub.lifecycle.workers.connection import WorkerKind

_WORKERS_AT_ONCE = 16
_REACH_SECONDS = 5
_ROUTE_SECONDS = 30
_THERE = "its namespaces and queues"


async def inspect(manager: Cluster, settings: Config, name: str | None) -> dict[str, list[Finding]]:
    """By worker. Without a name, also those that a MultiKueueConfig lists in vain."""
    await require_hub(manager)
    listings = await _listings(manager)
    workers = {name: await manager.get(MULTIKUEUE_CLUSTERS, Key("", name))} if name else await _all(manager, listings)
    silence, turns = await _silence(manager), asyncio.Semaphore(_WORKERS_AT_ONCE)

    async def of(name: str) -> list[Finding]:
        if (worker := workers[name]) is None:
            return [_unregistered(name)]
        route = findings.route_to(name, listings)
        async with turns:
            own = [each async for each in _through_credentials(manager, settings, worker, route.entrances)]
        return [*silence, *findings.of_status(worker), *route.findings, *own]

    names = sorted(workers)
    return dict(zip(names, await asyncio.gather(*map(of, names)), strict=True))


async def inspect_routes(
    manager: Cluster, connected: Callable[[str], AbstractAsyncContextManager[Cluster]]
) -> dict[str, list[Finding]]:
    """The part of `inspect` that no worker's status shows, for the hub itself, which has its own way to each."""
    listings, turns = await _listings(manager), asyncio.Semaphore(_WORKERS_AT_ONCE)
    workers = await _all(manager, listings)

    async def of(name: str) -> list[Finding]:
        if (worker := workers[name]) is None:
            return [_unregistered(name)]
        found, entrances = findings.route_to(name, listings)
        if entrances and holds(worker, "Active"):
            # One that does not answer is soon shown as not connected.
            with suppress(ClusterError, TimeoutError):
                async with turns, asyncio.timeout(_ROUTE_SECONDS), connected(name) as cluster:
                    async for finding in _on_worker(cluster, worker, entrances):
                        found.append(finding)
        return found

    names = sorted(workers)
    return dict(zip(names, await asyncio.gather(*map(of, names)), strict=True))


async def _all(manager: Cluster, listings: Listings) -> dict[str, Json | None]:
    """None for a worker that a MultiKueueConfig lists in vain."""
    listed = (worker for config in listings.get(MULTIKUEUE_CONFIGS, ()) for worker in workers_in(config))
    return dict.fromkeys(listed) | {name_of(worker): worker for worker in await manager.listed(MULTIKUEUE_CLUSTERS)}


def _unregistered(name: str) -> Finding:
    advice = f"Run `hub cluster add {name} --context CTX`, or take it out of any MultiKueueConfig"
    return Finding(Level.ERROR, "it has no MultiKueueCluster", advice)


async def _listings(manager: Cluster) -> Listings:
    listings = {}
    for resource in findings.ROUTE:
        with suppress(ForbiddenError):
            listings[resource] = await manager.listed(resource)
    return listings


async def _silence(manager: Cluster) -> list[Finding]:
    """A hub that is down leaves every worker Active."""
    try:
        await manager.call("GET", operations.FORGET_WORKER.root)
    except ClusterError as error:
        if not isinstance(error, ForbiddenError):
            problem = "the hub does not answer the manager, so the state that it shows may be old"
            return [Finding(Level.ERROR, problem, "Check that `hub serve` runs")]
    return []


async def _through_credentials(
    manager: Cluster, settings: Config, worker: Json, entrances: Sequence[Key]
) -> AsyncIterator[Finding]:
    if not (name := secret_of(worker)):
        yield Finding(Level.UNCHECKED, f"its credentials, and {_THERE}: it names no Secret", "Look on the worker")
        return
    key, renewal = Key(settings.namespace, name), findings.renewal_of(worker)
    try:
        secret = await manager.get(SECRETS, key)
    except ClusterError as error:
        why = f"you may not read Secret {key}" if isinstance(error, ForbiddenError) else error
        yield Finding(Level.UNCHECKED, f"its credentials, and {_THERE}: {why}", "Ask an admin to run this check")
        return
    if secret is None or not kubeconfig_in(secret):
        yield Finding(Level.ERROR, f"Secret {key} {'has no key kubeconfig' if secret else 'is missing'}", renewal)
        return
    try:
        cluster = connect_worker(kubeconfig_in(secret))
    except KubeconfigError as error:
        yield Finding(Level.ERROR, f"the kubeconfig in Secret {key} is unusable: {error}", renewal)
        return
    try:
        if isinstance(cluster, ExpiringCluster):
            for finding in findings.of_expiry(worker, cluster.expires_at, datetime.now(UTC)):
                yield finding
        if entrances:
            await cluster.call_once("GET", "/version", seconds=_REACH_SECONDS)
            async for finding in _on_worker(cluster, worker, entrances):
                yield finding
            async for finding in _pod_security(manager, cluster, settings, entrances):
                yield finding
    except ClusterError as error:
        yield Finding(Level.UNCHECKED, f"{_THERE}: {error}", "Look on the worker")
    except (LookupError, TypeError, AttributeError):
        yield Finding(Level.UNCHECKED, f"{_THERE}: its answer could not be read", "Look on the worker")
    finally:
        await cluster.close()


async def _on_worker(cluster: Cluster, worker: Json, entrances: Sequence[Key]) -> AsyncIterator[Finding]:
    if worker.get("status", {}).get("workerKind") == WorkerKind.QUEUED:
        resource = await served(cluster, LOCAL_QUEUES, "v1beta1")
        there = set(map(key_of, await cluster.listed(resource))) if resource else set()
        for key in sorted(set(entrances) - there):
            yield Finding(Level.ERROR, f"it has no LocalQueue {key}", "Create it on the worker")
    if worker["metadata"].get("annotations", {}).get(COPY_DEPENDENCIES.key) == "true":
        advice = "Bind the role in deploy/worker-copier-role.yaml to the hub's account there"
        if not await may_create(cluster, SERVICES, entrances[0].namespace):
            cost = "a job goes there only if the Service that its subdomain names is there already"
            yield Finding(Level.WARNING, f"the hub may not create services, so {cost}", advice)
        if await may_create(cluster, NAMESPACES, ""):
            return  # The hub creates them as it needs them.
        yield Finding(Level.WARNING, "the hub is to copy what jobs need, but may not create namespaces", advice)
    for namespace in sorted({key.namespace for key in entrances}):
        if await cluster.get(NAMESPACES, Key("", namespace)) is None:
            advice = f"Run `kubectl create namespace {namespace}` on the worker"
            yield Finding(Level.ERROR, f"it has no namespace {namespace}", advice)


async def _pod_security(
    manager: Cluster, worker: Cluster, settings: Config, entrances: Sequence[Key]
) -> AsyncIterator[Finding]:
    """The hub checks a job's templates. Only the worker can check what an operator makes of them."""
    for name in sorted({key.namespace for key in entrances}):
        here, there = [await cluster.metadata(NAMESPACES, Key("", name)) for cluster in (manager, worker)]
        if here and there:
            ours, theirs = Standard.of(here.labels, settings.pod_security.default_level), Standard.of(there.labels)
            if theirs.strictness < ours.strictness:
                problem = f"its namespace {name} enforces Pod Security {theirs.level}, and the manager's {ours.level}"
                advice = f"Run `kubectl label --overwrite namespace {name} {ENFORCE}={ours.level}` on the worker"
                yield Finding(Level.WARNING, problem, advice)
