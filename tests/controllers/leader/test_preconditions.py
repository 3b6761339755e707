"""A hub beside Kueue."""

from hub.api import resources
from tests.support.actors import kueue
from tests.support.waiting import eventually

HOME = "kueue-system"


def test_it_does_not_lead_beside_kueue_or_its_webhooks_but_no_tenant_can_pose_as_kueue(team, hub, manager):
    def is_refused(why):
        return any(why in entry["error"] for entry in hub.logged("not leading"))

    team.queue()
    team.run("running")
    kueue.hold_lease(team, team.name)
    deployment = kueue.deployment(team, HOME, replicas=1)
    eventually(lambda: is_refused("Kueue runs on the manager: its Deployment kueue-system/kueue has replicas"))
    team.submit("waits")

    lease = kueue.hold_lease(team, HOME)
    manager.patch(resources.DEPLOYMENTS, deployment, {"spec": {"replicas": 0}}, HOME)
    eventually(lambda: is_refused("it holds the Lease kueue-system/"))

    team.make(resources.VALIDATING_WEBHOOKS, metadata={"labels": kueue.LABELS})
    manager.patch(resources.LEASES, lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}, HOME)
    eventually(lambda: is_refused(f"Kueue's webhooks are in place ({team.name})"))
    assert team.workload("waits") is None

    manager.delete(resources.VALIDATING_WEBHOOKS, team.name)
    team.completes("waits")
    assert team.started_pods() == ["running", "waits"]


def test_adopting_under_another_origin_than_kueues_is_refused(team, hub):
    kueue.configure(team, {"multiKueue": {"origin": "east"}})
    hub.start({"adoptFromKueue": True}, until="multiKueue.origin is 'multikueue', but Kueue's is 'east'")
    assert hub.exit_status() == 1
