from datetime import UTC, datetime, timedelta

import pytest

from hub.api.resources import ADMISSION_CHECKS, CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, MULTIKUEUE_CONFIGS, NODES
from hub.controllers.workers.access import Access, rights_for
from hub.install.membership import findings
from hub.install.membership.objects import Member
from hub.jobs.registry import DEFAULT_KINDS
from hub.lifecycle.workers.connection import WorkerKind

MEMBER = Member("east", "kueue-system", "manager")


def condition(type_, status="True", message="why"):
    return {"type": type_, "status": status, "reason": "Reason", "message": message}


def worker(*conditions, **annotations):
    metadata = {"name": "east", "annotations": {f"federation.hub/{k}": v for k, v in annotations.items()}}
    return {"metadata": metadata, "status": {"conditions": list(conditions)}}


def said(found):
    return [f"{each.level}: {each.problem}" for each in found]


ACTIVE, INACTIVE = ({"status": {"conditions": [condition("Active", status)]}} for status in ("True", "False"))
QUEUE = {"metadata": {"name": "q"}, "spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "fleet"}]}}}
WHOLE = {
    MULTIKUEUE_CONFIGS: [MEMBER.config("fleet")[1]],
    ADMISSION_CHECKS: [MEMBER.check("fleet")[1] | ACTIVE],
    CLUSTER_QUEUES: [QUEUE | ACTIVE],
    LOCAL_QUEUES: [{"metadata": {"name": name, "namespace": "ns"}, "spec": {"clusterQueue": name}} for name in "qr"],
}


def test_a_whole_route_ends_at_the_local_queues_that_lead_to_the_worker():
    assert findings.route_to("east", WHOLE) == ([], [("ns", "q")])


@pytest.mark.parametrize(
    ("resource", "objects", "expected"),
    [
        (MULTIKUEUE_CONFIGS, [], "error: no MultiKueueConfig lists it"),
        (ADMISSION_CHECKS, [MEMBER.check("other")[1]], "error: no AdmissionCheck names MultiKueueConfig fleet"),
        (ADMISSION_CHECKS, [MEMBER.check("fleet")[1] | INACTIVE], "error: AdmissionCheck fleet is not active: why"),
        (CLUSTER_QUEUES, [QUEUE | {"spec": {}}], "error: no ClusterQueue uses AdmissionCheck fleet"),
        (CLUSTER_QUEUES, [QUEUE | INACTIVE], "error: ClusterQueue q is not active: why"),
        (CLUSTER_QUEUES, [QUEUE | INACTIVE, QUEUE | ACTIVE], "warning: ClusterQueue q is not active: why"),
        (LOCAL_QUEUES, [], "error: no LocalQueue leads to ClusterQueue q"),
    ],
)
def test_the_missing_link_is_named(resource, objects, expected):
    assert said(findings.route_to("east", WHOLE | {resource: objects}).findings) == [expected]


@pytest.mark.parametrize("hidden", WHOLE)
def test_what_may_not_be_listed_is_not_taken_for_missing(hidden):
    (finding,) = findings.route_to("east", {k: v for k, v in WHOLE.items() if k is not hidden}).findings
    assert (finding.level, hidden.plural in finding.problem) == ("unchecked", True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (worker(condition("Active")), []),
        (worker(), ["error: the hub has not tried to connect"]),
        (worker(condition("Active", "False")), ["error: it is not connected (Reason): why"]),
        (
            worker(condition("Active"), condition("Closed"), cordoned="true"),
            ["error: it is cordoned, and gets no new jobs"],
        ),
        (worker(condition("Active"), condition("Closed")), ["error: why"]),
        (worker(condition("Active"), condition("Duplicate")), ["warning: why"]),
    ],
)
def test_the_status_is_put_into_words(given, expected):
    assert said(findings.of_status(given)) == expected


def test_each_cost_of_a_missing_permission_is_a_finding():
    missing = [n for n in rights_for(DEFAULT_KINDS) if n.resource is NODES or (n.resource, n.verb) == (JOBS, "delete")]
    restricted = condition("Restricted", message=Access(WorkerKind.PLAIN, None, {}, tuple(missing)).costs())
    assert said(findings.of_status(worker(condition("Active"), restricted))) == [
        "error: the hub lacks delete on jobs: such a job cannot be stopped or cleaned up",
        "error: the hub lacks list, watch on nodes: jobs are sent without a check for room",
    ]


@pytest.mark.parametrize(("days", "levels"), [(-1, ["error"]), (6, ["warning"]), (8, [])])
def test_credentials_are_reported_in_their_last_week(days, levels):
    now = datetime(2027, 1, 1, tzinfo=UTC)
    assert [each.level for each in findings.of_expiry(worker(), now + timedelta(days), now)] == levels
