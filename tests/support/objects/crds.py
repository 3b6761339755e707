"""CRDs that take any content, for kinds whose controller a test plays."""

from contextlib import contextmanager

from hub.api.resources import CRDS
from tests.support.actors.kube import is_true
from tests.support.waiting import eventually

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def name_of(resource):
    return f"{resource.plural}.{resource.group}"


def version(name, schema=ANYTHING):
    served = {"name": name, "served": True, "storage": True, "subresources": {"status": {}}}
    return served | {"schema": {"openAPIV3Schema": schema}}


def install(cluster, resource, schema=ANYTHING):
    """False if it is there already."""
    if cluster.get(CRDS, name_of(resource)):
        return False
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [version(resource.version, schema)],
    }
    cluster.create(CRDS, {"metadata": {"name": name_of(resource)}, "spec": spec})
    eventually(lambda: is_true(cluster.get(CRDS, name_of(resource)), "Established"))
    return True


def uninstall(cluster, resource):
    cluster.delete(CRDS, name_of(resource))
    eventually(lambda: cluster.get(CRDS, name_of(resource)) is None)


@contextmanager
def served_as(cluster, resource, *versions):
    name = name_of(resource)
    before = cluster.get(CRDS, name)["spec"]["versions"]
    cluster.patch(CRDS, name, {"spec": {"versions": versions}})
    try:
        yield
    finally:
        cluster.patch(CRDS, name, {"spec": {"versions": before}})
