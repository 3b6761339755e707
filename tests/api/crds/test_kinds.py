from dataclasses import replace

import pytest

from hub.api import resources
from hub.api.crds.kinds import ALL_KINDS
from hub.api.crds.schema import structural_schema
from tests.support.objects import manifests
from tests.support.waiting import eventually


def _undescribed(schema, path):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        if "description" not in inner and name != "metadata":
            yield f"{path}.{name}"
        yield from _undescribed(inner, f"{path}.{name}")


def test_kubectl_explain_has_words_for_every_field():
    schemas = {f"{k.resource.kind}/{v}": structural_schema(model) for k in ALL_KINDS for v, model in k.versions.items()}
    assert [path for name, schema in schemas.items() for path in _undescribed(schema, name)] == []


def test_every_kind_lists_in_each_of_its_versions(hub, manager):
    served = {(kind.resource.kind, version) for kind in ALL_KINDS for version in kind.versions}
    assert len(served) == 11 * 2 + 2 + 3 + 1
    for kind in ALL_KINDS:
        for version in kind.versions:
            resource = replace(kind.resource, version=version)
            assert manager.request("GET", resource.path()).json()["apiVersion"] == resource.api_version


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_kubectl_get_shows_the_cohort_in_either_version(team, kubectl, version):
    team.queue(cohortName="physics")
    assert kubectl("get", f"clusterqueues.{version}.kueue.x-k8s.io", team.name).split()[:2] == ["NAME", "COHORT"]
    assert "physics" in kubectl("get", f"clusterqueues.{version}.kueue.x-k8s.io", team.name)


def test_short_names_columns_and_the_field_selector(team, kubectl, manager):
    team.queue()
    worker = team.run("train")
    manager.create(resources.WORKLOADS, manifests.workload("other", team.name))
    selected = kubectl("get", "kwl", "-n", team.name, f"--field-selector=status.admission.clusterQueue={team.name}")
    header, row = selected.splitlines()
    assert (header.split()[-1], row.split()[-1]) == ("WORKER", worker.name)
    eventually(lambda: kubectl("get", "mkc", "worker1").split()[-2:] == ["Active", "0"])
