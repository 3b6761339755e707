import pytest

from hub.jobs.remote.dropped_fields import dropped_fields
from tests.support.objects import values

POLICY = {"rules": [{"succeededIndexes": "0"}]}
SIDECAR = {"name": "proxy", "image": "proxy"}


def with_containers(*containers):
    return {"template": {"spec": {"containers": list(containers)}}}


@pytest.mark.parametrize(
    ("sent", "stored", "dropped"),
    [
        ({"successPolicy": POLICY}, {}, ["spec.successPolicy"]),
        ({"backoffLimitPerIndex": 0}, {}, ["spec.backoffLimitPerIndex"]),
        ({"podReplacementPolicy": "Failed"}, {}, ["spec.podReplacementPolicy"]),
        ({"podReplacementPolicy": "TerminatingOrFailed", "selector": {"matchLabels": {}}}, {}, []),
        ({}, {"successPolicy": POLICY}, []),
        (
            with_containers({"name": "c", "restartPolicy": "Never"}),
            with_containers(SIDECAR, {"name": "c"}),
            ["spec.template.spec.containers[0].restartPolicy"],
        ),
    ],
    ids=["a field", "a zero", "a choice", "a default", "an addition", "beside a sidecar"],
)
def test_only_a_field_that_meant_something_counts_as_dropped(sent, stored, dropped):
    assert dropped_fields({"spec": sent}, values.job(**stored)) == dropped
