"""`hub install`: puts what the hub needs on the manager. Repeating it changes nothing."""

from collections.abc import AsyncIterator

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from hub.api import backlog, reports, resources
from hub.api.kinds import ALL_KINDS
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import NotFoundError
from hub.install.endpoint import NAME, Endpoint
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.webhooks import calls_to_the_hub
from hub.jobs.registry import DEFAULT_KINDS, JobKinds
from hub.kube.client import Cluster


async def install(manager: Cluster, endpoint: Endpoint, kinds: JobKinds = DEFAULT_KINDS) -> AsyncIterator[str]:
    """Yields each object as it is applied."""
    secret = await manager.get(resources.SECRETS, Key(endpoint.namespace, SECRET_NAME))
    certificate = ServingCertificate.covering(endpoint.hosts, ServingCertificate.of(secret) if secret else None)
    for resource, manifest in _objects(endpoint, certificate, kinds):
        await manager.apply(resource, manifest)
        yield f"{resource.kind} {manifest['metadata']['name']}"
    for kind in ALL_KINDS:
        await until_served(manager, kind.resource)


def _objects(endpoint: Endpoint, certificate: ServingCertificate, kinds: JobKinds) -> list[tuple[Resource, Json]]:
    namespace = endpoint.namespace
    return [
        (resources.NAMESPACES, new_object(resources.NAMESPACES, namespace)),
        (resources.SECRETS, certificate.secret(namespace)),
        (resources.SERVICES, new_object(resources.SERVICES, NAME, namespace, spec=endpoint.service_spec)),
        *calls_to_the_hub(endpoint, certificate.authority.certificate, kinds),
        *_role_for_all(),
    ]


def _role_for_all() -> list[tuple[Resource, Json]]:
    """It gives nobody anything: the hub shows and does only what the caller may see and do on the manager."""
    name, rbac = f"{NAME}-reports", resources.CLUSTER_ROLES.group
    rules = [
        {"apiGroups": [reports.GROUP], "resources": ["*"], "verbs": ["get"]},
        {"apiGroups": [backlog.GROUP], "resources": ["*"], "verbs": ["create"]},
    ]
    role = {"apiGroup": rbac, "kind": resources.CLUSTER_ROLES.kind, "name": name}
    users = {"apiGroup": rbac, "kind": "Group", "name": "system:authenticated"}
    binding = new_object(resources.CLUSTER_ROLE_BINDINGS, name, roleRef=role, subjects=[users])
    return [
        (resources.CLUSTER_ROLES, new_object(resources.CLUSTER_ROLES, name, rules=rules)),
        (resources.CLUSTER_ROLE_BINDINGS, binding),
    ]


async def unguarded(manager: Cluster, kinds: JobKinds) -> list[str]:
    """The kinds for which the API server does not call the hub, as when `hub install` had another configuration."""
    installed = await manager.get(resources.MUTATING_WEBHOOKS, Key("", NAME)) or {}
    rules = [rule for webhook in installed.get("webhooks") or () for rule in webhook.get("rules") or ()]
    covered = {(group, plural) for rule in rules for group in rule["apiGroups"] for plural in rule["resources"]}
    return [kind.name for kind in kinds if (kind.resource.group, kind.resource.plural) not in covered]


@retry(
    retry=retry_if_exception_type(NotFoundError),
    stop=stop_after_delay(60),
    wait=wait_fixed(0.1),
    reraise=True,
)
async def until_served(cluster: Cluster, resource: Resource) -> None:
    if not await cluster.serves(resource):
        raise NotFoundError(f"the CRD of {resource.kind} did not become ready; see `kubectl describe crd`")
