"""`hub uninstall`: takes off the manager what `hub install` or the chart put there, and nothing that holds data.

The CRDs stay, and with them every queue and Workload. So do the namespace, its Secrets and all jobs.
"""

from collections.abc import AsyncIterator
from contextlib import suppress

from hub.api import keys, resources
from hub.api.aggregated import reports
from hub.api.meta import Meta
from hub.api.resources import Key, Resource
from hub.controllers.virtual_nodes.node import LEASE_NAMESPACE
from hub.controllers.virtual_nodes.removal import remove_nodes
from hub.errors import NotFoundError
from hub.install.apply import redirect_conversion
from hub.install.endpoint import Endpoint, leads_to_the_hub
from hub.install.membership.changes import replanned
from hub.install.webhooks import calls_to_the_hub
from hub.kube import kueue
from hub.kube.client import Cluster
from hub.kube.patches import without_finalizer

# The hub loses its rights first, so that it can put nothing back.
_INSTALLED = (
    resources.DEPLOYMENTS,
    resources.CLUSTER_ROLE_BINDINGS,
    resources.ROLE_BINDINGS,
    resources.MUTATING_WEBHOOKS,
    resources.VALIDATING_WEBHOOKS,
    resources.API_SERVICES,
    resources.ADMISSION_POLICY_BINDINGS,
    resources.ADMISSION_POLICIES,
    Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True),
    Resource("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies", namespaced=True),
    Resource("monitoring.coreos.com", "v1", "ServiceMonitor", "servicemonitors", namespaced=True),
    resources.SERVICES,
    resources.CONFIG_MAPS,
    resources.SERVICE_ACCOUNTS,
    resources.ROLES,
    resources.CLUSTER_ROLES,
)
_WITH_FINALIZERS = (
    resources.WORKLOADS,
    resources.CLUSTER_QUEUES,
    resources.RESOURCE_FLAVORS,
    resources.ADMISSION_CHECKS,
    resources.TOPOLOGIES,
)


async def uninstall(manager: Cluster, namespace: str) -> AsyncIterator[str]:
    """Yields what it has done, step by step. `namespace` counts only if the manager no longer says where the hub is."""
    if reporting := await manager.get(resources.API_SERVICES, Key("", f"{reports.VERSION}.{reports.GROUP}")):
        namespace = reporting["spec"]["service"]["namespace"]
    for resource in _INSTALLED:
        if not await manager.serves(resource):
            continue
        for found in await manager.listed(resource, "", {"labelSelector": f"{keys.INSTALLED}=true"}):
            meta = Meta.of(found)
            is_kueues = resource is resources.API_SERVICES and not leads_to_the_hub(found["spec"])
            if meta.namespace in ("", namespace, resources.KUBE_SYSTEM.name, LEASE_NAMESPACE) and not is_kueues:
                await manager.delete(resource, meta)
                yield f"deleted {resource.kind} {meta.key}"
    async for step in remove_nodes(manager):
        yield step
    # Kueue's CRDs, applied over these, name a Service and could not take a URL out.
    for resource, crd in calls_to_the_hub(Endpoint(namespace), None):
        if resource is resources.CRDS:
            await redirect_conversion(manager, crd)
    if await kueue.webhooks(manager):
        yield "left the finalizers to Kueue, whose webhooks are in place"
        return
    for resource in (*_WITH_FINALIZERS, resources.PODS):
        if freed := await _drop_finalizers(manager, resource):
            yield f"took the finalizer off {freed} {resource.plural}"


async def _drop_finalizers(manager: Cluster, resource: Resource) -> int:
    """With nobody to take them off, they would keep a deleted job's Workload, and its namespace, for ever."""
    if not await manager.serves(resource):
        return 0
    finalizer = keys.MANAGED if resource is resources.PODS else keys.IN_USE
    held = [meta async for each in manager.each(resource) if finalizer in (meta := Meta.of(each)).finalizers]
    for meta in held:
        await _drop_finalizer(manager, resource, meta, finalizer)
    return len(held)


@replanned
async def _drop_finalizer(manager: Cluster, resource: Resource, seen: Meta, finalizer: str) -> None:
    if (meta := await manager.metadata(resource, seen.key)) and meta.uid == seen.uid:
        with suppress(NotFoundError):
            await manager.patch(resource, meta, without_finalizer(meta, finalizer))
