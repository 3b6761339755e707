"""What a worker's copy of a ConfigMap, Secret or Service takes from the manager's."""

from hub.api.model import Json
from hub.api.resources import SERVICES, Resource

_OF_A_SERVICE = ("selector", "publishNotReadyAddresses", "sessionAffinity", "internalTrafficPolicy", "externalName")


def copied_content(resource: Resource, manifest: Json) -> Json:
    """The same for an original and for a copy that is up to date."""
    if resource is SERVICES:
        return {"spec": _service_spec(manifest["spec"])}
    return {field: manifest[field] for field in ("data", "binaryData") if field in manifest}


def _service_spec(spec: Json) -> Json:
    """Addresses, their families and node ports are each cluster's own, and a copy opens no way into a worker."""
    copy = {field: spec[field] for field in _OF_A_SERVICE if field in spec}
    copy["type"] = "ExternalName" if spec.get("type") == "ExternalName" else "ClusterIP"
    if spec.get("clusterIP") == "None":
        copy["clusterIP"] = "None"
    if ports := spec.get("ports"):
        copy["ports"] = [{field: value for field, value in port.items() if field != "nodePort"} for port in ports]
    return copy
