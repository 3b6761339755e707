"""What a job's pods name, and cannot work without."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hub.api import resources
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import InvalidObjectError
from hub.jobs import limits
from hub.jobs.pods.claims import templates_named_in
from hub.jobs.pods.pod_sets import PodSetSpec

KINDS = {
    resource.kind: resource
    for resource in (
        resources.NAMESPACES,
        resources.SERVICE_ACCOUNTS,
        resources.VOLUME_CLAIMS,
        resources.CONFIG_MAPS,
        resources.SECRETS,
        resources.SERVICES,
        resources.PRIORITY_CLASSES,
        resources.RUNTIME_CLASSES,
        resources.CLAIM_TEMPLATES,
        resources.CLUSTER_TRAINING_RUNTIMES,
        resources.TRAINING_RUNTIMES,
    )
}
COPIED = (resources.CONFIG_MAPS, resources.SECRETS, resources.SERVICES, resources.CLAIM_TEMPLATES)
_CONFIG_MAP, _SECRET = resources.CONFIG_MAPS.kind, resources.SECRETS.kind


class ObjectRef(NamedTuple):
    kind: str
    name: str
    """Empty for the kind of the job itself, which the hub must be able to create."""
    optional: bool = False
    """The pods start without it. It matters only where the hub copies such things."""

    @property
    def resource(self) -> Resource:
        return KINDS[self.kind]

    @property
    def stops_the_create(self) -> bool:
        """Without it the worker refuses the job at once, so an old find does no harm."""
        return not self.name or self.resource is resources.NAMESPACES

    @property
    def can_be_copied(self) -> bool:
        return bool(self.name) and self.resource in COPIED

    def key(self, namespace: str) -> Key:
        return Key(namespace if self.resource.namespaced else "", self.name)


_BY_POD_SET = WeakKeyDictionary[PodSetSpec, tuple[ObjectRef, ...]]()


def references_of(namespace: str, job_kind: str, pod_sets: tuple[PodSetSpec, ...]) -> tuple[ObjectRef, ...]:
    """The namespace and the job's kind come first."""
    found = {reference for pod_set in pod_sets for reference in _of_pod_set(pod_set)}
    limits.at_most(len(found), limits.MOST_NAMED_OBJECTS, "references to Secrets, ConfigMaps and the like")
    rest = sorted(
        reference for reference in found if not (reference.optional and reference._replace(optional=False) in found)
    )
    return (ObjectRef(resources.NAMESPACES.kind, namespace), ObjectRef(job_kind, ""), *rest)


def _of_pod_set(pod_set: PodSetSpec) -> tuple[ObjectRef, ...]:
    if (found := _BY_POD_SET.get(pod_set)) is None:
        found = tuple({reference for reference in _named_in(pod_set.pod_spec) if reference.name})
        for reference in found:
            if not isinstance(reference.name, str):
                raise InvalidObjectError(f"the name of a {reference.kind} must be text; put it in quotes")
            limits.at_most(len(reference.name), limits.LONGEST_NAME, f"characters in the name of a {reference.kind}")
        _BY_POD_SET[pod_set] = found
    return found


def _named_in(spec: Json) -> Iterator[ObjectRef]:
    # Every namespace gets a `default` account.
    if (account := spec.get("serviceAccountName") or spec.get("serviceAccount") or "default") != "default":
        yield ObjectRef(resources.SERVICE_ACCOUNTS.kind, account)
    yield ObjectRef(resources.PRIORITY_CLASSES.kind, spec.get("priorityClassName", ""))
    yield ObjectRef(resources.RUNTIME_CLASSES.kind, spec.get("runtimeClassName", ""))
    yield ObjectRef(resources.SERVICES.kind, spec.get("subdomain", ""))
    for template in templates_named_in(spec):
        yield ObjectRef(resources.CLAIM_TEMPLATES.kind, template)
    for secret in spec.get("imagePullSecrets") or ():
        yield ObjectRef(_SECRET, secret.get("name", ""), optional=True)
    for volume in spec.get("volumes") or ():
        yield ObjectRef(resources.VOLUME_CLAIMS.kind, (volume.get("persistentVolumeClaim") or {}).get("claimName", ""))
        for source in (volume, *((volume.get("projected") or {}).get("sources") or ())):
            yield from _references(source, "configMap", "secret")
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        for source in container.get("envFrom") or ():
            yield from _references(source, "configMapRef", "secretRef")
        for variable in container.get("env") or ():
            yield from _references(variable.get("valueFrom") or {}, "configMapKeyRef", "secretKeyRef")


def _references(holder: Json, config_map_field: str, secret_field: str) -> Iterator[ObjectRef]:
    for kind, field in ((_CONFIG_MAP, config_map_field), (_SECRET, secret_field)):
        if reference := holder.get(field):
            yield ObjectRef(
                kind, reference.get("name") or reference.get("secretName", ""), bool(reference.get("optional"))
            )
