from hub.api import resources
from hub.install.endpoint import NAME, Endpoint
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from tests.support.actors import kueue
from tests.support.fleets.hub_process import run_hub


def test_installing_again_changes_nothing(sandbox, manager):
    def installed():
        objects = [
            *manager.list(resources.CRDS),
            *manager.list(resources.MUTATING_WEBHOOKS),
            manager.get(resources.SECRETS, SECRET_NAME, "kueue-system"),
        ]
        return [(o["metadata"]["name"], o["metadata"].get("generation"), o.get("data")) for o in objects]

    before = installed()
    result = run_hub("install", "--url", sandbox.hub_url, env={"KUBECONFIG": str(sandbox.kubeconfig())})
    assert (result.returncode, result.stderr) == (0, "")
    assert installed() == before


def test_a_new_address_gets_a_new_certificate_from_the_same_authority():
    inside = ServingCertificate.covering(Endpoint.of("ns", None).hosts, None)
    outside = ServingCertificate.covering(Endpoint.of("ns", "https://127.0.0.1:9443").hosts, inside)
    assert outside.authority == inside.authority
    assert outside.server.hosts == [f"{NAME}.ns.svc", "127.0.0.1"]


def test_installing_beside_a_running_kueue_is_refused_and_changes_nothing(team, manager, command):
    kueue.hold_lease(team, "kueue-system")
    before = manager.get(resources.SERVICES, NAME, "kueue-system")
    said = command("install", status=1)
    assert "Kueue runs on the manager: it holds the Lease kueue-system/" in said.err
    assert (said.out, manager.get(resources.SERVICES, NAME, "kueue-system")) == ("", before)
