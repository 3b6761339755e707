import pytest

from hub.api import keys, resources
from hub.api.resources import ADMISSION_CHECKS, POD_TEMPLATES, PROVISIONING_REQUEST_CONFIGS
from tests.support.actors.autoscaler import Autoscaler
from tests.support.actors.kube import check_of, condition, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


@pytest.fixture
def autoscaler(manager):
    made = Autoscaler(manager)
    made.install()
    return made


def check(team):
    return check_of(team.workload("train"), team.name)


def test_it_starts_when_the_crd_appears_in_either_version(team, manager):
    beta, stable = Autoscaler(manager, "v1beta1"), Autoscaler(manager)
    stable.uninstall()
    team.queue(check=None, checks=[beta.check(team)])
    team.submit("train")
    eventually(lambda: "does not serve ProvisioningRequests" in check(team).get("message", ""))

    for autoscaler in (beta, stable):
        beta.uninstall()
        autoscaler.install()
        assert autoscaler.request(team, 1)["spec"]["podSets"][0]["count"] == 1
    stable.answer(team, 1, "Provisioned")
    team.reaches("train", "running")


def test_a_request_asks_for_what_was_assigned_and_steers_the_job_to_what_it_got(team, manager, autoscaler):
    team.make(resources.RESOURCE_FLAVORS, spec={"nodeLabels": {"pool": "gpu"}})
    detail = {"nodeSelector": [{"key": "block", "valueFromProvisioningClassDetail": "Block"}]}
    name = autoscaler.check(team, parameters={"spot": "no"}, podSetUpdates=detail)
    team.queue(check=None, checks=[name], resourceGroups=[manifests.resource_group({team.name: {"cpu": 2}})])
    team.submit("train", parallelism=2)

    request, workload = autoscaler.request(team, 1), team.workload("train")["metadata"]
    assert request["metadata"]["name"] == f"{workload['name']}-{name}-1"
    assert (request["metadata"]["ownerReferences"][0]["uid"], request["metadata"]["labels"]) == (
        workload["uid"],
        {keys.MANAGED: "true"},
    )
    template_name = f"ppt-{request['metadata']['name']}-main"
    assert request["spec"] == {
        "provisioningClassName": "queued.example.com",
        "parameters": {"spot": "no"},
        "podSets": [{"podTemplateRef": {"name": template_name}, "count": 2}],
    }

    def template():
        return manager.get(POD_TEMPLATES, template_name, team.name)

    eventually(
        lambda: [owner["uid"] for owner in template()["metadata"]["ownerReferences"]] == [request["metadata"]["uid"]]
    )
    spec = template()["template"]["spec"]
    assert (spec["nodeSelector"], spec["containers"][0]["resources"]["requests"]) == ({"pool": "gpu"}, {"cpu": "1"})

    manager.patch(PROVISIONING_REQUEST_CONFIGS, name, {"spec": {"parameters": {"spot": "yes"}}})
    eventually(lambda: autoscaler.request(team, 1)["spec"]["parameters"] == {"spot": "yes"})
    autoscaler.answer(team, 1, "Provisioned", provisioningClassDetails={"Block": "b7"})
    job = eventually(lambda: not (found := team.job("train"))["spec"]["suspend"] and found)
    assert job["spec"]["template"]["spec"]["nodeSelector"] == {"pool": "gpu", "block": "b7"}

    autoscaler.answer(team, 1, "Provisioned", "CapacityRevoked", message="taken back")
    assert "taken back" in team.reaches("train", "suspended")["message"]
    eventually(lambda: not autoscaler.requests(team))


def test_failures_are_retried_with_new_requests_until_the_limit(team, autoscaler):
    team.queue(
        check=None, checks=[autoscaler.check(team, retryStrategy={"backoffLimitCount": 2, "backoffBaseSeconds": 1})]
    )
    team.submit("train")
    autoscaler.answer(team, 1, "Failed", message="out of stock")
    autoscaler.answer(team, 2, "BookingExpired", message="too slow")
    autoscaler.answer(team, 3, "Failed", message="still none")

    assert "still none" in team.reaches("train", "suspended")["message"]
    stops = [row["message"] for row in team.rows("transitions", "train", "id") if row["state"] == "stopping"]
    assert "Retrying after failure: out of stock" in stops[0] and "after booking expired: too slow" in stops[1]
    eventually(lambda: not autoscaler.requests(team))


def test_a_check_is_active_while_its_settings_exist_and_skips_pods_that_it_does_not_manage(team, manager, autoscaler):
    name = autoscaler.check(team, managedResources=["nvidia.com/gpu"])
    team.queue(check=None, checks=[name])
    team.submit("cpu-only")
    team.reaches("cpu-only", "running")
    assert check_of(team.workload("cpu-only"), name)["message"] == "the provisioning request is not needed"
    team.submit("train", requests={"nvidia.com/gpu": 1})
    autoscaler.request(team, 1)

    manager.delete(PROVISIONING_REQUEST_CONFIGS, name)
    eventually(lambda: condition(manager.get(ADMISSION_CHECKS, name), "Active")["reason"] == "BadParametersRef")
    eventually(lambda: check(team)["message"] == "the check is not active" and not autoscaler.requests(team))
    assert is_true(team.workload("cpu-only"), "Admitted")
