import pytest

from hub.lifecycle.objects.containers import Container, containers_of

OOM = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
NO_NODE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes\x1b[2J"}


def seen(**container):
    return {"containerStatuses": [{"name": "c", **container}]}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({}, {"reason": "Pending"}),
        ({"conditions": [NO_NODE]}, {"reason": "Unschedulable", "message": "0/3 nodes [2J"}),
        (seen(state={"running": {}}), {"reason": "Running", "has_log": True}),
        (seen(state=OOM), {"reason": "OOMKilled", "exit_code": 137, "has_log": True}),
        (
            seen(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=OOM, restartCount=2),
            {
                "reason": "CrashLoopBackOff",
                "message": "Its last run ended with OOMKilled, status 137.",
                "restarts": 2,
                "has_log": True,
            },
        ),
        (
            seen(state={"terminated": {"reason": "Error", "exitCode": 2**40}})
            | {"reason": "Evicted", "message": "Low on disk"},
            {"reason": "Evicted", "message": "Low on disk", "has_log": True},
        ),
    ],
)
def test_a_containers_state_is_the_most_telling_one(status, expected):
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}, "status": status}
    assert list(containers_of(pod)) == [Container("p", "c", None, **expected)]
