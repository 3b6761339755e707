"""The hub as docs/setup.md deploys it: the Dockerfile's image, in the chart's pods on a real node of the manager."""

from contextlib import contextmanager, suppress

from hub.api.resources import ADMISSION_CHECKS, API_SERVICES, PODS, RESOURCE_FLAVORS
from hub.install.endpoint import NAME
from hub.sandbox import control
from hub.sandbox.layout import LOOPBACK, MANAGER, Shape
from hub.sandbox.real_nodes.addresses import GATEWAY
from tests.support.actors.kube import RefusedError, is_true
from tests.support.fleets import chart, images
from tests.support.fleets.chart import HOME
from tests.support.fleets.fleet import Fleet
from tests.support.servers import postgres
from tests.support.waiting import eventually

_REPOSITORY = "registry.invalid/federation-hub"
_DATABASE = {"urlKey": "uri", "caKey": "ca.crt", "caSecretName": "db-ca", "clientCertificateSecretName": "db-client"}
"""In three Secrets, as CloudNativePG has them."""


class Deployed:
    def __init__(self, fleet):
        self.fleet = fleet

    def apply(self, **values):
        """Installs or upgrades it."""
        defaults = {"image": {"repository": _REPOSITORY, "tag": "test"}, "database": _DATABASE}
        self.fleet.kubectl("apply", "-f-", text=chart.rendered(f"--namespace={HOME}", **defaults | values))

    def pods(self):
        return self.fleet.manager.list(PODS, HOME, labelSelector=f"app.kubernetes.io/name={NAME}")

    def ready_pods(self):
        staying = (pod for pod in self.pods() if "deletionTimestamp" not in pod["metadata"])
        return {pod["metadata"]["name"] for pod in staying if is_true(pod, "Ready")}

    def log(self, pod):
        return self.fleet.kubectl("logs", f"--namespace={HOME}", pod)


def _webhook_answers(manager):
    with suppress(RefusedError):
        return manager.create(RESOURCE_FLAVORS, {"metadata": {"name": "probe"}}, dryRun="All")


@contextmanager
def deployed_hub(tmp_path_factory):
    """With one worker of two real nodes."""
    with Fleet.bare(Shape(workers=1, hub=False, real_nodes=True, manager_nodes=1), tmp_path_factory) as fleet:
        sandbox, deployed = fleet.sandbox, Deployed(fleet)
        archive = sandbox.directory / "hub.tar"
        images.build_hub(sandbox.shape.kubernetes, f"{_REPOSITORY}:test", archive)
        control.load_image(sandbox, archive, [MANAGER])
        postgres.require_tls(sandbox, on_both_sides=True)
        deployed.apply()
        url = sandbox.database_url.replace(LOOPBACK, GATEWAY)
        certificate, key = postgres.client_certificate(sandbox)
        fleet.database_options = {"sslcert": str(certificate), "sslkey": str(key)}
        for secret in (
            ("generic", f"{NAME}-database", f"--from-literal=uri={url}\n"),
            ("generic", "db-ca", f"--from-file=ca.crt={sandbox.authority}"),
            ("tls", "db-client", f"--cert={certificate}", f"--key={key}"),
        ):
            fleet.kubectl(f"--namespace={HOME}", "create", "secret", *secret)
        eventually(lambda: len(deployed.ready_pods()) == 2, 180)
        eventually(lambda: all(is_true(each, "Available") for each in fleet.manager.list(API_SERVICES)), 90)
        eventually(lambda: _webhook_answers(fleet.manager))
        fleet.add_workers(GATEWAY)
        eventually(lambda: is_true(fleet.manager.get(ADMISSION_CHECKS, "sandbox"), "Active"))
        yield deployed
