"""What a Kueue has left on the manager: whether it runs, its webhooks and its configuration.

Only cluster-wide objects and system namespaces are believed. A tenant can make a Lease or a Deployment
of any name, and must not be able to stop the hub with it.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from hub import clock
from hub.api import keys
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import CONFIG_MAPS, DEPLOYMENTS, LEASES, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Key, Resource
from hub.errors import ConfigError, ForbiddenError, RivalError
from hub.kube.client import Cluster
from hub.yaml_documents import documents_in

CONFIGURATION = "controller_manager_config.yaml"
_LABEL = "app.kubernetes.io/name=kueue"
_GUIDE = "see docs/from-kueue.md"


async def _visible(manager: Cluster, resource: Resource, namespace: str = "", labels: str = _LABEL) -> list[Json]:
    """A hub with a role of its admin's own making may be allowed less than the chart's."""
    try:
        return await manager.listed(resource, namespace, {"labelSelector": labels})
    except ForbiddenError:
        return []


async def webhooks(manager: Cluster) -> list[Json]:
    return [*await _visible(manager, MUTATING_WEBHOOKS), *await _visible(manager, VALIDATING_WEBHOOKS)]


async def namespace_of(manager: Cluster) -> str | None:
    """Where its webhooks lead."""
    hooks = (hook for each in await webhooks(manager) for hook in each.get("webhooks") or ())
    return next(filter(None, (hook["clientConfig"].get("service", {}).get("namespace") for hook in hooks)), None)


async def _deployments(manager: Cluster, namespace: str) -> list[Json]:
    return await _visible(manager, DEPLOYMENTS, namespace, f"{_LABEL},control-plane=controller-manager")


async def feature_gates(manager: Cluster, namespace: str) -> dict[str, bool]:
    """Those on its command line, where its chart puts them."""
    pods = (each["spec"]["template"]["spec"] for each in await _deployments(manager, namespace))
    line = " ".join(word for pod in pods for container in pod["containers"] for word in container.get("args", ()))
    listed = ",".join(re.findall(r"--feature-gates[= ](\S+)", line))
    return {name: value.lower() in ("true", "t", "1") for name, value in re.findall(r"(\w+)=(\w+)", listed)}


async def sign_of_life(manager: Cluster, namespace: str) -> str | None:
    deployments = await _deployments(manager, namespace)
    return next(_signs(deployments, await _visible(manager, LEASES, namespace, ""), clock.now()), None)


def _signs(deployments: list[Json], leases: list[Json], now: datetime) -> Iterator[str]:
    for each in deployments:
        if each["spec"].get("replicas") or each.get("status", {}).get("replicas"):
            yield f"its Deployment {key_of(each)} has replicas"
    for lease in leases:
        spec = lease.get("spec", {})
        if key_of(lease).name.endswith(f".{keys.KUEUE}") and spec.get("holderIdentity") and spec.get("renewTime"):
            held = timedelta(seconds=spec.get("leaseDurationSeconds") or 0)
            if datetime.fromisoformat(spec["renewTime"]) + held > now:
                yield f"it holds the Lease {key_of(lease)}"


async def require_stopped(manager: Cluster, namespace: str) -> None:
    if sign := await sign_of_life(manager, namespace):
        raise RivalError(f"Kueue runs on the manager: {sign}. Scale it to zero, and do not uninstall it; {_GUIDE}")


async def require_out_of_the_way(manager: Cluster, namespace: str) -> None:
    """With nobody to answer them, its webhooks would refuse each of the hub's writes."""
    await require_stopped(manager, namespace)
    if names := [key_of(each).name for each in await webhooks(manager)]:
        raise RivalError(f"Kueue's webhooks are in place ({', '.join(names)}); {_GUIDE}")


async def configuration(manager: Cluster, namespace: str) -> tuple[Key, Json] | None:
    """With the ConfigMap that holds it."""
    found = [each for each in await _visible(manager, CONFIG_MAPS, namespace) if CONFIGURATION in each.get("data", {})]
    if not found:
        return None
    newest = max(found, key=lambda each: each["metadata"]["creationTimestamp"])
    try:
        (document,) = documents_in(newest["data"][CONFIGURATION].encode()) or [{}]
    except Exception:  # A tag such as !!bool makes the parser raise errors of any type.
        document = None
    if not isinstance(document, dict):
        raise ConfigError(f"{CONFIGURATION} in the ConfigMap {key_of(newest)} is not a YAML mapping")
    return key_of(newest), document
