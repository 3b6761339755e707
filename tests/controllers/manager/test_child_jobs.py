from hub.api.resources import EVENTS, JOBS, WORKLOADS
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_S_7_a_child_runs_only_while_its_ancestor_is_admitted(team, manager):
    def submit(name, parent, **options):
        job = manifests.job(name, team.name, requests={"cpu": 100}, **options)
        job["metadata"]["ownerReferences"] = [manifests.controlled_by(parent)]
        return manager.create(JOBS, job)

    def resume(name):
        return not manager.patch(JOBS, name, {"spec": {"suspend": False}}, team.name)["spec"]["suspend"]

    child = submit("child", team.submit("parent", queue="here"))
    assert child["spec"]["suspend"] and "Job parent, which is" in manager.warnings
    assert not resume("child")

    team.queue({"cpu": 1}, check=None)
    parent = team.submit("admitted")
    eventually(lambda: not team.job("admitted")["spec"]["suspend"])
    grandchild = submit("grandchild", submit("labelled", parent), queue=None)
    assert not grandchild["spec"]["suspend"]

    manager.patch(WORKLOADS, team.workload("admitted")["metadata"]["name"], {"spec": {"active": False}}, team.name)
    eventually(lambda: all(team.job(name)["spec"]["suspend"] for name in ("labelled", "grandchild")))
    told = "involvedObject.name=grandchild,source=federation-hub"
    (event,) = eventually(lambda: manager.list(EVENTS, team.name, fieldSelector=told))
    assert event["message"].endswith("Job admitted, which is not admitted")
