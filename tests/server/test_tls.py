import base64
import socket
import ssl
from datetime import UTC, datetime, timedelta

from hub.api import resources
from hub.api.resources import JOBS, SECRETS
from hub.install.certificates import issue, new_authority
from hub.install.endpoint import NAME
from hub.install.serving_certificate import SECRET_NAME, ServingCertificate
from hub.install.webhooks import VISIBILITY_GROUP
from tests.support.objects import manifests
from tests.support.waiting import eventually

SHORT = timedelta(seconds=6)


def bundles(manager):
    hooks = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
    holders = [webhook["clientConfig"] for resource in hooks for webhook in manager.get(resource, NAME)["webhooks"]]
    holders.append(
        manager.get(resources.CRDS, "workloads.kueue.x-k8s.io")["spec"]["conversion"]["webhook"]["clientConfig"]
    )
    holders.append(manager.get(resources.API_SERVICES, f"v1beta2.{VISIBILITY_GROUP}")["spec"])
    return {base64.b64decode(holder["caBundle"]) for holder in holders}


def test_an_expiring_certificate_and_authority_are_renewed_without_a_failed_call(team, manager, sandbox):
    def stored():
        return ServingCertificate.of(manager.get(SECRETS, SECRET_NAME, "kueue-system"))

    def served(authority):
        """A new handshake, which an open connection could not paper over."""
        context = ssl.create_default_context(cadata=authority.decode())
        with (
            socket.create_connection(("127.0.0.1", sandbox.ports["hub-https"])) as raw,
            context.wrap_socket(raw, server_hostname="localhost") as tls,
        ):
            return ssl.DER_cert_to_PEM_cert(tls.getpeercert(True)).encode()

    first = stored()
    authority = new_authority(f"{NAME} authority", SHORT, first.authority)
    expiring = ServingCertificate(authority, issue(authority, NAME, SHORT, first.server.hosts))
    manager.patch(SECRETS, SECRET_NAME, {"data": expiring.secret("kueue-system")["data"]}, "kueue-system")

    while datetime.now(UTC) < expiring.server.parsed.not_valid_after_utc + timedelta(seconds=1):
        assert manager.create(JOBS, manifests.job("probe", team.name), dryRun="All")["spec"]["suspend"]
        assert all(served(bundle) for bundle in bundles(manager))

    renewed = stored()
    assert renewed.server not in (first.server, expiring.server)
    assert renewed.authority not in (first.authority, expiring.authority)
    assert renewed.server.hosts == first.server.hosts
    eventually(lambda: bundles(manager) == {renewed.authority.certificate})
    assert served(first.authority.certificate) == renewed.server.certificate


def test_a_replica_is_ready_only_once_the_api_server_has_its_authority(hub, manager):
    trusted = bundles(manager)
    hub.stop()
    for resource in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS):
        webhooks = manager.get(resource, NAME)["webhooks"]
        for webhook in webhooks:
            del webhook["clientConfig"]["caBundle"]
        manager.patch(resource, NAME, {"webhooks": webhooks})
    hub.start(until="serving")
    assert hub.get("/readyz").ok
    assert bundles(manager) == trusted
