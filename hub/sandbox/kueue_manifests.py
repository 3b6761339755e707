"""What a Kueue process outside the cluster needs from the manifests of its release."""

import copy
from pathlib import Path

import yaml

from hub.api import keys, resources
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import SandboxError
from hub.kube.kueue import CONFIGURATION
from hub.yaml_documents import documents_in

NAMESPACE = "kueue-system"
WEBHOOK_SERVICE = Key(NAMESPACE, "kueue-webhook-service")
WEBHOOK_SECRET = Key(NAMESPACE, "kueue-webhook-server-cert")

_TAKEN = {kind.kind: kind for kind in (resources.CRDS, resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)}
_ADVICE = "--kueue-manifests takes the manifests.yaml of a Kueue release"


def _documents(file: Path) -> list[Json]:
    try:
        return [document for document in documents_in(file.read_bytes()) if isinstance(document, dict)]
    except OSError as error:
        raise SandboxError(f"cannot read {file}: {error.strerror}; {_ADVICE}") from None
    except yaml.YAMLError:
        raise SandboxError(f"{file} is not YAML; {_ADVICE}") from None


def tuning(file: Path) -> Json:
    """The release's own concurrency and request rate, which are higher than the binary's defaults."""
    maps = (document.get("data", {}) for document in _documents(file) if document.get("kind") == "ConfigMap")
    shipped: Json = next((each for data in maps for each in documents_in(data.get(CONFIGURATION, "").encode())), {})
    return {key: shipped[key] for key in ("controller", "clientConnection") if key in shipped}


def read(file: Path) -> list[Json]:
    """The CRDs and webhook configurations in the file."""
    taken = [document for document in _documents(file) if document.get("kind") in _TAKEN]
    if missing := _TAKEN.keys() - {document["kind"] for document in taken}:
        raise SandboxError(f"{file} holds no {min(missing)}; {_ADVICE}")
    return taken


def rewritten(documents: list[Json], port: int, *, is_worker: bool = False) -> list[tuple[Resource, Json]]:
    """Calls still go through Kueue's Service, since that is the only name in the certificate that Kueue makes."""
    namespace, service = WEBHOOK_SERVICE
    outside = {"type": "ExternalName", "externalName": "localhost", "ports": [{"port": port}]}
    objects = [
        (resources.NAMESPACES, new_object(resources.NAMESPACES, NAMESPACE)),
        (resources.SECRETS, new_object(resources.SECRETS, WEBHOOK_SECRET.name, NAMESPACE)),
        (resources.SERVICES, new_object(resources.SERVICES, service, namespace, spec=outside)),
    ]
    for document in copy.deepcopy(documents):
        resource = _TAKEN[document["kind"]]
        if resource is resources.CRDS:
            conversion = document["spec"].get("conversion", {})
            callers = [conversion["webhook"]] if "webhook" in conversion else []
        else:
            callers = document["webhooks"] = [hook for hook in document["webhooks"] if _is_wanted(hook, is_worker)]
        for caller in callers:
            caller["clientConfig"]["service"] |= {"namespace": namespace, "name": service, "port": port}
        objects.append((resource, document))
    return objects


def _is_wanted(webhook: Json, is_worker: bool) -> bool:
    """Those for Kueue's own kinds, and for the kinds that it is set to queue."""
    groups, rules = (keys.KUEUE, resources.JOBS.group), webhook["rules"]
    if any(group in groups for rule in rules for group in rule["apiGroups"]):
        return True
    plurals = {plural for rule in rules for plural in rule.get("resources", ())}
    return is_worker and not plurals.isdisjoint(("pods", "rayclusters", "rayservices"))
