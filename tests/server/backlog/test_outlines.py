"""Which differences between a sweep's manifests have them checked one by one."""

import pytest

from hub.api import keys
from hub.jobs.paths import find
from hub.server.backlog.outlines import outline_of
from tests.support.objects.manifests import job

CONTAINER = "spec.template.spec.containers[0]"
TOPOLOGY = f"{keys.KUEUE}/podset-required-topology"


def outlines(where, field, values):
    found = set()
    for value in values:
        manifest = job("a")
        manifest["spec"]["template"].setdefault("metadata", {})
        find(manifest, where)[field] = value
        found.add(outline_of(manifest))
    return found


@pytest.mark.parametrize(
    ("where", "field", "values"),
    [
        (CONTAINER, "args", [["a"], ['b"]', "\\"]]),
        (CONTAINER, "image", ["a:1", "b:2"]),
        (CONTAINER, "volumeMounts", [[{"name": "v", "mountPath": "/d", "subPath": path}] for path in "ab"]),
        ("metadata", "annotations", [{"note": "a"}, {"note": "b"}]),
        ("spec.template.metadata", "annotations", [{"note": "a"}, {"note": ""}]),
    ],
)
def test_what_no_costly_check_reads_leaves_the_outline_as_it_is(where, field, values):
    assert len(outlines(where, field, values)) == 1


@pytest.mark.parametrize(
    ("where", "field", "values"),
    [
        (CONTAINER, "image", ["a", ""]),
        (CONTAINER, "resources", [{"limits": {"cpu": cpu}} for cpu in "12"]),
        ("metadata", "annotations", [{keys.AFTER: name} for name in "ab"]),
        ("spec.template.metadata", "annotations", [{"note": "a", TOPOLOGY: level} for level in ("rack", "block")]),
    ],
)
def test_what_decides_a_jobs_group_or_its_refusal_changes_it(where, field, values):
    assert len(outlines(where, field, values)) == 2
