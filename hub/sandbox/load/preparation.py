"""Putting the teams of `--load` on the clusters, before their first job."""

from collections.abc import Mapping

from hub.api import resources
from hub.api.meta import Meta
from hub.api.resources import Key
from hub.kube.client import Cluster
from hub.sandbox import fleet_objects
from hub.sandbox.applying import create_all, until_ready
from hub.sandbox.layout import MANAGER, Sandbox
from hub.sandbox.load import budgets, objects
from hub.sandbox.load.plan import TEAMS, Capacity


async def prepare_load(sandbox: Sandbox, clusters: Mapping[str, Cluster], namespace: str) -> None:
    manager, capacity = clusters[MANAGER], Capacity.of(sandbox.shape)
    for worker in sandbox.workers:
        queued = worker in sandbox.queued_workers
        await create_all(clusters[worker], objects.worker_objects(queued=queued))
    if flavor := await manager.get(resources.RESOURCE_FLAVORS, Key("", fleet_objects.NAME)):
        priced = {"metadata": {"annotations": budgets.FLAVOR_PRICES}}
        await manager.patch(resources.RESOURCE_FLAVORS, Meta.of(flavor), priced, if_unchanged=False)
    await create_all(manager, objects.manager_objects(capacity, namespace))
    # As an admin would, since the configuration may switch `offers.autoAccept` off.
    if offer := await manager.get(resources.RESOURCE_OFFERS, Key(namespace, objects.offer_name(capacity))):
        accepted = {"status": {"phase": "Accepted"}}
        await manager.patch(resources.RESOURCE_OFFERS, Meta.of(offer), accepted, "status", if_unchanged=False)
    for team in TEAMS:
        await until_ready(manager, resources.CLUSTER_QUEUES, Key("", team.name), "Active")
        for worker in sandbox.workers:
            await until_ready(clusters[worker], resources.SERVICE_ACCOUNTS, Key(team.name, "default"))
