import pytest

from hub import config
from hub.api.resources import CLUSTER_ROLES
from hub.errors import ConfigError
from hub.install.membership.changes import PlannedWrite, Verb
from hub.install.membership.plan import require_same_kinds
from hub.install.worker_role import worker_role
from hub.jobs.registry import JobKinds
from tests.support.fleets import queued_pods

WITH_PODS = JobKinds(config.parse(queued_pods.CONFIG, "the test")[0])


def on_pods(role):
    rules = (rule for rule in role["rules"] if rule["resources"][0].startswith("pods"))
    return {resource: set(rule["verbs"]) for rule in rules for resource in rule["resources"]}


def test_by_default_the_hub_can_neither_make_a_pod_nor_enter_one():
    assert on_pods(worker_role()) == {"pods": {"list", "watch", "patch", "delete"}, "pods/log": {"get"}}


def test_the_kind_pod_brings_the_right_to_make_pods_but_not_to_enter_them():
    expected = {"pods": {"list", "watch", "get", "create", "patch", "delete"}, "pods/log": {"get"}}
    assert on_pods(worker_role(WITH_PODS)) == expected


def test_a_repeat_that_forgets_the_configuration_does_not_take_the_right_to_make_pods_away():
    only_pods = JobKinds(config.parse({"integrations": {"frameworks": ["batch/job", "pod"]}}, "the test")[0])
    change = PlannedWrite(Verb.CONFIGURE, CLUSTER_ROLES, worker_role(only_pods), {"rules": worker_role()["rules"]})
    with pytest.raises(ConfigError, match="would lose its rights to pods;"):
        require_same_kinds(change)
