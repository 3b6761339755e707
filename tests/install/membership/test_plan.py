from dataclasses import replace

import pytest

from hub.api.resources import CLUSTER_ROLES, NAMESPACES
from hub.errors import ConfigError
from hub.install.membership import plan, removal
from hub.install.membership.objects import Member
from hub.jobs.registry import DEFAULT_KINDS
from tests.support.objects.manifests import as_stored

MEMBER = Member("east", "kueue-system", "11111111-manager")
OTHER_MANAGERS = replace(MEMBER, manager="22222222-manager")
CONFIG, CHECK = MEMBER.config("fleet")[1], MEMBER.check("fleet")[1]
QUEUE = {"metadata": {"name": "q"}, "spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "fleet"}]}}}


def config(name, *workers):
    return {"metadata": {"name": name}, "spec": {"clusters": list(workers)}}


def said(changes):
    return [f"{change} {change.verb}" for change in changes]


def test_two_managers_share_nothing_on_a_worker_but_the_namespace():
    ours, theirs = (
        {
            (resource, made["metadata"]["name"])
            for resource, made in each.account_objects(DEFAULT_KINDS, long_lived=True)
        }
        for each in (MEMBER, OTHER_MANAGERS)
    )
    assert ours & theirs == {(NAMESPACES, "kueue-system")}


def test_only_what_differs_is_written_and_only_to_an_object_that_it_made():
    wanted = dict(MEMBER.account_objects(DEFAULT_KINDS, long_lived=True))[CLUSTER_ROLES]
    assert plan.change_to(MEMBER, CLUSTER_ROLES, wanted, wanted).verb == "unchanged"
    assert plan.change_to(MEMBER, CLUSTER_ROLES, wanted, wanted | {"rules": []}).patch == {"rules": wanted["rules"]}
    with pytest.raises(ConfigError, match="did not make it"):
        plan.change_to(OTHER_MANAGERS, CLUSTER_ROLES, wanted, wanted)
    with pytest.raises(ConfigError, match="is being deleted"):
        plan.change_to(MEMBER, CLUSTER_ROLES, wanted, as_stored(wanted, deletionTimestamp="now"))


def test_credentials_that_someone_has_replaced_are_not_overwritten():
    with pytest.raises(ConfigError, match="other credentials"):
        plan.entry_in(MEMBER, MEMBER.secret("id", {"server": "https://east.invalid"}, "not-its-token")[1])
    by_profile = MEMBER.cluster("id")[1] | {"spec": {"clusterSource": {"clusterProfileRef": {"name": "east"}}}}
    with pytest.raises(ConfigError, match="other credentials"):
        plan.require_same_cluster(MEMBER, "id", by_profile, None)


@pytest.mark.parametrize(
    ("asked", "configs", "chosen"),
    [
        (None, [], "fleet"),
        (None, [config("a", "west")], "a"),
        (None, [config("a", "west"), config("b", "east")], "b"),
        ("c", [config("a", "west"), config("b", "east")], "c"),
    ],
)
def test_the_config_is_the_one_asked_for_or_the_only_one_that_can_be_meant(asked, configs, chosen):
    assert plan.chosen_config("east", asked, configs) == chosen


def test_among_several_configs_the_user_chooses():
    with pytest.raises(ConfigError, match=r"\(a, b\); choose one with --to"):
        plan.chosen_config("east", None, [config("a", "west"), config("b", "west")])


@pytest.mark.parametrize(
    ("configs", "checks", "expected"),
    [
        ([], [], ["MultiKueueConfig fleet created", "AdmissionCheck fleet created"]),
        ([CONFIG], [], ["MultiKueueConfig fleet unchanged", "AdmissionCheck fleet created"]),
        ([], [CHECK], ["MultiKueueConfig fleet created", "AdmissionCheck fleet unchanged"]),
        ([config("fleet", "west")], [], ["MultiKueueConfig fleet configured"]),
    ],
)
def test_joining_goes_on_from_what_is_there(configs, checks, expected):
    assert said(plan.joining(MEMBER, "fleet", configs, checks)) == expected


def test_a_check_that_is_for_something_else_is_not_taken():
    with pytest.raises(ConfigError, match="is for something else"):
        plan.joining(MEMBER, "fleet", [], [CHECK | {"spec": {"controllerName": "example.com/budget"}}])


@pytest.mark.parametrize(
    ("configs", "queues", "expected", "note"),
    [
        ([config("fleet", "east", "west"), config("b", "west")], [QUEUE], ["MultiKueueConfig fleet configured"], ""),
        ([CONFIG], [], ["AdmissionCheck fleet deleted", "MultiKueueConfig fleet deleted"], ""),
        ([CONFIG], [QUEUE], ["MultiKueueConfig fleet deleted"], "no worker is left for ClusterQueue q"),
        ([config("fleet", "east")], [], [], "MultiKueueConfig fleet still lists it"),
    ],
)
def test_leaving_never_empties_a_list_or_deletes_anothers_config(configs, queues, expected, note):
    changes, notes = plan.leaving(MEMBER, configs, [CHECK], queues)
    assert (said(changes), [each.split(",")[0] for each in notes]) == (expected, [note] if note else [])


@pytest.mark.parametrize(
    ("cordoned", "status", "is_current"),
    [
        ("true", {}, False),
        ("true", {"jobsLeft": 0}, False),
        ("true", {"jobsLeft": 0, "cordoned": True}, True),
        ("false", {"jobsLeft": 0, "cordoned": True}, False),
        ("false", {"jobsLeft": 0}, True),
    ],
)
def test_a_count_of_jobs_holds_only_once_the_hub_has_seen_the_cordon(cordoned, status, is_current):
    worker = {"metadata": {"name": "east"}, "status": status}
    assert removal.is_current(as_stored(worker, annotations={"federation.hub/cordoned": cordoned})) == is_current
