import pytest

from hub.lifecycle.objects.pod_faults import failure_of, headline, root_cause, stall_of
from tests.support.objects import values
from tests.support.objects.pods import ended, pod


def failed(name, code, finished, **fields):
    return failure_of(pod(name, phase="Failed", state=ended(code, finished), **fields))


@pytest.mark.parametrize(
    ("waiting", "reason"),
    [
        ("ErrImagePull", "ImagePullBackOff"),
        ("CreateContainerConfigError", "CreateContainerConfigError"),
        ("ContainerCreating", None),
    ],
)
def test_a_container_that_waits_is_stalled_unless_it_is_just_starting(waiting, reason):
    stall = stall_of(pod(phase="Pending", state={"waiting": {"reason": waiting}}))
    assert (stall and stall.reason) == reason


def test_the_root_cause_is_the_first_of_the_last_failures_that_no_deletion_caused():
    failures = [
        failed("survived", 5, 100),
        failed("deleted", 143, 1001, deleted=999),
        failed("peer", 1, 1010),
        failed("first", 3, 1000),
    ]
    assert root_cause(failures).message == "Container c of pod first ended with exit code 3"


def test_a_pod_that_its_node_evicted_gives_the_nodes_words():
    evicted = pod(phase="Failed", state=ended(137, 10))
    evicted["status"] |= {"reason": "Evicted", "message": "The node was low on\nmemory"}
    assert failure_of(evicted).message == "Pod pod failed as Evicted: The node was low on memory"


@pytest.mark.parametrize(("reason", "is_the_pods"), [("BackoffLimitExceeded", True), ("DeadlineExceeded", False)])
def test_a_job_that_ran_out_of_time_keeps_its_own_headline(reason, is_the_pods):
    job, failure = (
        values.job({"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}),
        failed("a", 3, 1),
    )
    assert headline(job, failure) == (failure.message if is_the_pods else None)
