"""`hub simulate --history`, on what a real hub has recorded."""

import csv
from functools import partial

import pytest
import yaml

from hub.api import resources
from hub.api.aggregated.reports import REPORTS
from hub.api.meta import new_object
from tests.reports.story import SECRET
from tests.support.actors.kube import refusal
from tests.support.objects.manifests import resource_group


def test_P8_the_history_is_replayed_as_far_as_the_user_may_see_it(story, command, manager, tmp_path):
    quota = {"resourceGroups": [resource_group({"small": {"cpu": 1, "memory": "1Ti"}})]}
    queues = [new_object(resources.CLUSTER_QUEUES, team.name, spec=quota) for team in (story.ours, story.theirs)]
    (tmp_path / "both.yaml").write_text(yaml.safe_dump_all([new_object(resources.RESOURCE_FLAVORS, "small"), *queues]))
    simulate = partial(command, "simulate", "-f", tmp_path / "both.yaml", "--history")

    def replayed(*options, **user):
        result = simulate("--per-workload", tmp_path / "rows.csv", *options, **user)
        with (tmp_path / "rows.csv").open() as lines:
            return {row["name"]: row for row in csv.DictReader(lines)}, result.err

    own, notes = replayed(kubeconfig=story.tenant)
    assert {f"{story.namespace}/{name}" for name in ("done", "oom")} <= own.keys()
    assert all(name.startswith(story.namespace) for name in own) and "have not ended" in notes
    done, recorded = own[f"{story.namespace}/done"], story.ours.row("done")
    ran = float(done["ended_seconds"]) - float(done["started_seconds"])
    assert ran == pytest.approx((recorded["ended_at"] - recorded["started_at"]).total_seconds(), abs=1) and ran >= 1
    assert f"{story.theirs.name}/{SECRET}" in replayed("-A")[0]

    for options in (["-A"], ["-n", story.theirs.name]):
        assert "cannot list" in simulate(*options, kubeconfig=story.tenant, status=1).err
    assert "no job to replay" in simulate(kubeconfig=story.with_another_kind, status=1).err
    assert "no job to replay" in simulate("--to", "2d", kubeconfig=story.tenant, status=1).err

    ask = partial(manager.request, "GET", REPORTS.path(story.namespace, "arrivals"))
    paged, query = [], {}
    while (page := ask(limit=2, **query).json())["items"]:
        assert len(page["items"]) <= 2
        paged, query = paged + page["items"], {"continue": page["continue"]}
    assert len(paged) > 4 and [each["id"] for each in paged] == [each["id"] for each in ask().json()["items"]]
    with refusal(400, "continue must be"):
        ask(**{"continue": "2027-01-01,1,' OR true --"})
