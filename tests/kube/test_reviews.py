from unittest import mock

import pytest

from hub.api.resources import JOBS, NAMESPACES, POD_LOGS, PODS
from hub.errors import ClusterError
from hub.kube.reviews import own_rules

RULES = [
    {"verbs": ["*"], "apiGroups": ["batch"], "resources": ["*"]},
    {"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]},
    {"verbs": ["get"], "apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["kube-system"]},
]


def answering(**status):
    return mock.Mock(call=mock.AsyncMock(return_value={"status": status}))


@pytest.mark.parametrize(
    ("right", "is_sure"),
    [
        (("delete", JOBS), True),
        (("get", PODS), True),
        (("list", PODS), False),
        (("get", POD_LOGS), False),
        (("get", NAMESPACES, "kube-system"), True),
        (("get", NAMESPACES), False),
    ],
)
async def test_a_rule_covers_only_its_own_verbs_resources_and_names(right, is_sure):
    assert any(rule.allows(*right) for rule in await own_rules(answering(resourceRules=RULES))) is is_sure


async def test_an_incomplete_list_of_rules_proves_nothing():
    assert await own_rules(answering(resourceRules=RULES, incomplete=True)) == []


@pytest.mark.parametrize("status", [403, 500, 501])
async def test_a_server_that_does_not_list_rules_is_asked_for_each_right_instead(status):
    assert await own_rules(mock.Mock(call=mock.AsyncMock(side_effect=ClusterError("no", status)))) == []
