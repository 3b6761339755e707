"""What the manager's objects say about a worker."""

from collections.abc import Iterable

from hub.api import conditions, keys
from hub.api.model import Json
from hub.api.resources import MULTIKUEUE_CONFIGS
from hub.install.membership.objects import LEADS_TO


def name_of(manifest: Json) -> str:
    return str(manifest["metadata"]["name"])


def condition_of(manifest: Json | None, type_: str) -> Json:
    return conditions.find((manifest or {}).get("status", {}).get("conditions") or (), type_) or {}


def holds(manifest: Json | None, type_: str) -> bool:
    return condition_of(manifest, type_).get("status") == "True"


def identity_in(manifest: Json | None) -> str | None:
    identity: str | None = manifest["metadata"].get("annotations", {}).get(LEADS_TO) if manifest else None
    return identity


def secret_of(worker: Json) -> str | None:
    """None if its credentials come from a file or a ClusterProfile."""
    source = worker.get("spec", {}).get("clusterSource", {}).get("kubeConfig")
    return source["location"] if source and source.get("locationType") != "Path" else None


def workers_in(config: Json) -> list[str]:
    return list(config.get("spec", {}).get("clusters", ()))


def checks_on(config: str, checks: Iterable[Json]) -> list[Json]:
    parameters = {"apiGroup": keys.KUEUE, "kind": MULTIKUEUE_CONFIGS.kind, "name": config}
    specs = ((check, check.get("spec", {})) for check in checks)
    return [
        c for c, spec in specs if (spec.get("controllerName"), spec.get("parameters")) == (keys.MULTIKUEUE, parameters)
    ]


def queues_using(checks: Iterable[Json], cluster_queues: Iterable[Json]) -> list[Json]:
    names = set(map(name_of, checks))
    return [
        queue
        for queue in cluster_queues
        if any(
            rule["name"] in names
            for rule in queue.get("spec", {}).get("admissionChecksStrategy", {}).get("admissionChecks", ())
        )
    ]
