"""`hub install`: puts what the hub needs on the manager. Repeating it changes nothing."""

from collections.abc import AsyncIterator, Sequence

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from hub.api import keys, resources
from hub.api.aggregated import backlog, reports
from hub.api.crds.kinds import ALL_KINDS, OFFER_KINDS, ServedKind, crd
from hub.api.meta import Meta, key_of, new_object
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ConfigError, NotFoundError
from hub.install.endpoint import NAME, Endpoint
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.webhooks import calls_to_the_hub
from hub.jobs.paths import find, put
from hub.jobs.registry import JobKinds
from hub.kube import kueue
from hub.kube.client import Cluster
from hub.kube.patches import patched, replacing

EVERYONE = "system:authenticated"


async def install(
    manager: Cluster,
    endpoint: Endpoint,
    kinds: JobKinds,
    served: Sequence[ServedKind] = ALL_KINDS,
    user_groups: Sequence[str] = (EVERYONE,),
) -> AsyncIterator[str]:
    """Yields each object as it is applied."""
    for kind in (kind for kind in served if kind in OFFER_KINDS):
        await _require_ours(manager, kind)
    for namespace in {endpoint.namespace, await kueue.namespace_of(manager) or endpoint.namespace}:
        await kueue.require_stopped(manager, namespace)
    secret = await manager.get(resources.SECRETS, Key(endpoint.namespace, SECRET_NAME))
    certificate = ServingCertificate.covering(endpoint.hosts, ServingCertificate.of(secret) if secret else None)
    namespace = endpoint.namespace
    service = new_object(resources.SERVICES, NAME, namespace, spec=endpoint.service_spec)
    for resource, manifest in (
        (resources.NAMESPACES, new_object(resources.NAMESPACES, namespace)),
        (resources.SECRETS, certificate.secret(namespace)),
        (resources.SERVICES, _labelled(service)),
        *api_objects(endpoint, certificate.authority.certificate, kinds, served, user_groups),
    ):
        if resource is resources.CRDS:
            await redirect_conversion(manager, manifest)
        await manager.apply(resource, manifest)
        yield f"applied {resource.kind} {manifest['metadata']['name']}"
    for kind in served:
        await until_served(manager, kind.resource)


async def _require_ours(manager: Cluster, kind: ServedKind) -> None:
    """Liqo has CRDs of the same names. The hub's are known by their columns, of which none is ever dropped."""
    found = await manager.get(resources.CRDS, Key("", kind.crd_name))
    if found and not (len(_columns(found)) > 1 and _columns(found) <= _columns(crd(kind, {}))):
        raise ConfigError(
            f"the CRD {kind.crd_name} is not the hub's, and may be Liqo's; nothing was changed. "
            "Set `offers: {enable: false}` in the configuration, and pass that with --config"
        )


def _columns(definition: Json) -> set[tuple[str, str]]:
    versions = definition["spec"]["versions"]
    return {(each["name"], each["jsonPath"]) for v in versions for each in v.get("additionalPrinterColumns") or ()}


def api_objects(
    endpoint: Endpoint,
    authority: bytes | None,
    kinds: JobKinds,
    served: Sequence[ServedKind] = ALL_KINDS,
    user_groups: Sequence[str] = (EVERYONE,),
) -> list[tuple[Resource, Json]]:
    """All that makes the manager serve the hub's API. The chart has the same."""
    objects = [*calls_to_the_hub(endpoint, authority, kinds, served), *_role_for(user_groups)]
    return [(resource, each if resource is resources.CRDS else _labelled(each)) for resource, each in objects]


def _labelled(manifest: Json) -> Json:
    return patched(manifest, {"metadata": {"labels": {keys.INSTALLED: "true"}}})


async def redirect_conversion(manager: Cluster, wanted: Json) -> None:
    """An apply would leave another's `service` beside our `url`, or the other way round, which is refused."""
    found = await manager.get(resources.CRDS, key_of(wanted))
    old, new = (find(each or {}, "spec.conversion.webhook.clientConfig") for each in (found, wanted))
    if found and old and new and ("url" in old) != ("url" in new):
        changes = put({}, "spec.conversion.webhook.clientConfig", replacing(old, new))
        await manager.patch(resources.CRDS, Meta.of(found), changes, if_unchanged=False)


def _role_for(groups: Sequence[str]) -> list[tuple[Resource, Json]]:
    """It gives nobody anything: the hub shows and does only what the caller may see and do on the manager."""
    name, rbac = f"{NAME}-reports", resources.CLUSTER_ROLES.group
    rules = [
        {"apiGroups": [reports.GROUP], "resources": ["*"], "verbs": ["get"]},
        {"apiGroups": [backlog.GROUP], "resources": ["*"], "verbs": ["create"]},
    ]
    role = {"apiGroup": rbac, "kind": resources.CLUSTER_ROLES.kind, "name": name}
    users = [{"apiGroup": rbac, "kind": "Group", "name": group} for group in groups]
    binding = new_object(resources.CLUSTER_ROLE_BINDINGS, name, roleRef=role, subjects=users)
    return [
        (resources.CLUSTER_ROLES, new_object(resources.CLUSTER_ROLES, name, rules=rules)),
        (resources.CLUSTER_ROLE_BINDINGS, binding),
    ]


async def unguarded(manager: Cluster, kinds: JobKinds) -> list[str]:
    """The kinds for which the API server does not call the hub, as when `hub install` had another configuration."""
    installed = await manager.get(resources.MUTATING_WEBHOOKS, Key("", NAME)) or {}
    rules = [rule for webhook in installed.get("webhooks") or () for rule in webhook.get("rules") or ()]
    covered = {(group, plural) for rule in rules for group in rule["apiGroups"] for plural in rule["resources"]}
    queued = {kind.name: kind.resource for kind in kinds} | {each.kind: each for each in kinds.pod_parents}
    return [name for name, resource in queued.items() if (resource.group, resource.plural) not in covered]


@retry(
    retry=retry_if_exception_type(NotFoundError),
    stop=stop_after_delay(60),
    wait=wait_fixed(0.1),
    reraise=True,
)
async def until_served(cluster: Cluster, resource: Resource) -> None:
    if not await cluster.serves(resource):
        raise NotFoundError(f"the CRD of {resource.kind} did not become ready; see `kubectl describe crd`")
