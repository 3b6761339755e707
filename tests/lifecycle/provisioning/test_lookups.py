"""Through the very caches that the provisioning controller reads."""

import pytest

from hub.api import keys
from hub.api.resources import PROVISIONING_REQUESTS, Key
from hub.config import Config
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.jobs.registry import DEFAULT_KINDS
from hub.kube.informer import Informer
from hub.lifecycle.provisioning.lookups import by_owner
from hub.lifecycle.provisioning.requests import Request
from tests.support.objects import manifests


def found(informer, objects, key):
    for manifest in objects:
        informer.wrote(manifests.as_stored(manifest))
    return sorted(entry.meta.name for entry in informer.lookup(key))


def request(name, *owners):
    references = [{"apiVersion": "v1", "kind": "Any", "name": owner, "uid": "any"} for owner in owners]
    return {"metadata": {"name": name, "namespace": "default", "ownerReferences": references}}


def workload(name, *checks):
    return manifests.workload(name, "default") | {"status": {"admissionChecks": [{"name": check} for check in checks]}}


def check(name, config, controller=keys.PROVISIONING, group=keys.KUEUE, kind="ProvisioningRequestConfig"):
    parameters = {"apiGroup": group, "kind": kind, "name": config}
    return {"metadata": {"name": name}, "spec": {"controllerName": controller, "parameters": parameters}}


GROWING = [(1, []), (2, ["name2"]), (3, ["name2", "name3"])]


@pytest.mark.parametrize(("count", "expected"), GROWING, ids=["PROV_1", "PROV_2", "PROV_3"])
def test_a_request_is_found_by_each_of_its_owners(count, expected):
    requests = [request("name"), request("name2", "wl"), request("name3", "wl_2", "wl")]
    informer = Informer(None, PROVISIONING_REQUESTS, Request.of, index=by_owner)
    assert found(informer, requests[:count], Key("default", "wl")) == expected


@pytest.mark.parametrize(("count", "expected"), GROWING, ids=["PROV_4", "PROV_5", "PROV_6"])
def test_a_workload_is_found_by_each_of_its_checks(count, expected):
    workloads = [workload("name"), workload("name2", "check"), workload("name3", "check2", "check")]
    assert found(ManagerJobs(None, DEFAULT_KINDS).objects, workloads[:count], "check") == expected


BY_CONFIG = {
    "PROV_7": ([check("check1", "config1", controller="other")], "config1", []),
    "PROV_8": ([check("check1", "config1", group="core")], "config1", []),
    "PROV_9": ([check("check1", "config1", kind="kind")], "config1", []),
    "PROV_10": ([check("check1", "")], "", []),
    "PROV_11": ([check("check1", "config1")], "config1", ["check1"]),
    "PROV_12": (
        [check("check1", "config1"), check("check2", "config1"), check("check3", "config2")],
        "config1",
        ["check1", "check2"],
    ),
}


@pytest.mark.parametrize(("checks", "config", "expected"), BY_CONFIG.values(), ids=BY_CONFIG)
def test_only_provisioning_checks_are_found_by_their_config(checks, config, expected):
    assert found(ConfigCache(None, Config()).checks, checks, config) == expected
