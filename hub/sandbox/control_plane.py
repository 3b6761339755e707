"""The command lines of etcd and of each cluster's Kubernetes programs."""

import os

from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.sandbox.credentials import FRONT_PROXY
from hub.sandbox.layout import LOOPBACK, MANAGER, Sandbox
from hub.sandbox.processes import Program
from hub.sandbox.real_nodes import addresses

# etcd makes a socket with this name in its working directory. Other users cannot write to it.
_ETCD = "unix://etcd:2379"
_ETCD_PEER = "unix://etcd:2380"

_CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "ttl-after-finished-controller",
)
_CONTROLLERS_OF_SERVICES = ("deployment-controller", "replicaset-controller", "statefulset-controller")
_CONTROLLERS_OF_NODES = (
    "daemonset-controller",
    "disruption-controller",
    "endpoints-controller",
    "endpointslice-controller",
    "node-lifecycle-controller",
    "pod-garbage-collector-controller",
    "taint-eviction-controller",
)
# The tests trade memory for speed with it.
_GO = {name: value for name, value in os.environ.items() if name == "GOGC"}
_CLIENT = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")


def etcd(sandbox: Sandbox) -> Program:
    """One for all clusters, each under its own prefix."""

    async def is_ready() -> bool:
        return (sandbox.runtime / _ETCD.removeprefix("unix://")).exists()

    flags = [
        f"--data-dir={sandbox.directory / 'etcd'}",
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        f"--listen-peer-urls={_ETCD_PEER}",
        f"--initial-advertise-peer-urls={_ETCD_PEER}",
        f"--initial-cluster=default={_ETCD_PEER}",
        # As kubeadm sets it. Without it the API servers cannot answer a long list from their caches.
        "--experimental-watch-progress-notify-interval=5s",
        "--logger=zap",
        "--log-level=error",
    ]
    return Program("etcd", [sandbox.programs / "etcd", *flags], is_ready, environment=_GO)


def api_server(sandbox: Sandbox, name: str, client: Cluster) -> Program:
    async def is_ready() -> bool:
        try:
            await client.check_ready()
        except ClusterError:
            return False
        return True

    pki = sandbox.authority.parent
    flags = [
        f"--bind-address={LOOPBACK}",
        f"--secure-port={sandbox.ports[name]}",
        f"--tls-cert-file={pki / 'server.crt'}",
        f"--tls-private-key-file={pki / 'server.key'}",
        f"--client-ca-file={pki / 'ca.crt'}",
        f"--token-auth-file={pki / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        # As on OpenShift.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        f"--etcd-servers={_ETCD}",
        f"--etcd-prefix=/{name}",
        f"--service-cluster-ip-range={addresses.SERVICES}",
        f"--service-account-issuer=https://{name}.sandbox.invalid",
        f"--service-account-key-file={pki / 'accounts.key'}",
        f"--service-account-signing-key-file={pki / 'accounts.key'}",
        f"--requestheader-client-ca-file={pki / 'proxy-ca.crt'}",
        f"--requestheader-allowed-names={FRONT_PROXY}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={pki / 'proxy.crt'}",
        f"--proxy-client-key-file={pki / 'proxy.key'}",
        f"--kubelet-client-certificate={pki / 'kubelet-client.crt'}",
        f"--kubelet-client-key={pki / 'kubelet-client.key'}",
        # This etcd is too old for it: every watch without a resourceVersion would fail.
        "--feature-gates=WatchList=false",
        f"--service-account-max-token-expiration={sandbox.shape.longest_token_hours}h",
        *_node_flags(sandbox, name),
    ]
    # The manager is as kubeadm makes it: it takes a kubelet's own certificate, and so the hub's.
    if name != MANAGER:
        flags.append(f"--kubelet-certificate-authority={pki / 'ca.crt'}")
    return Program(f"{name}-apiserver", [sandbox.programs / "kube-apiserver", *flags], is_ready, environment=_GO)


def _node_flags(sandbox: Sandbox, name: str) -> list[str]:
    if sandbox.shape.real_node_names(name):
        return [
            f"--advertise-address={addresses.GATEWAY}",
            f"--egress-selector-config-file={sandbox.egress_selector(name)}",
            "--kubelet-preferred-address-types=InternalIP,Hostname",
        ]
    return [
        f"--advertise-address={LOOPBACK}",
        # It refuses to publish a loopback address.
        "--endpoint-reconciler-type=none",
        # No node controller runs that would take the not-ready taint off again.
        "--disable-admission-plugins=TaintNodesByCondition",
    ]


def controllers(sandbox: Sandbox, name: str) -> list[Program]:
    """The manager runs a real Job controller too, so a job that could start there would."""
    shared = [f"--kubeconfig={sandbox.kubeconfig(name)}", *_CLIENT]
    runs_jobs = name == MANAGER or sandbox.shape.run_jobs
    has_real_nodes = bool(sandbox.shape.real_node_names(name))
    has_nodes = has_real_nodes or (name == MANAGER and sandbox.shape.virtual_nodes)
    enabled = [*_CONTROLLERS, "serviceaccount-token-controller"]
    if runs_jobs:
        enabled.append("job-controller")
    if name == MANAGER or has_real_nodes:
        enabled += _CONTROLLERS_OF_SERVICES
    if has_nodes:
        enabled += _CONTROLLERS_OF_NODES
    manager = [
        str(sandbox.programs / "kube-controller-manager"),
        *shared,
        f"--controllers={','.join(enabled)}",
        f"--service-account-private-key-file={sandbox.authority.parent / 'accounts.key'}",
        f"--root-ca-file={sandbox.authority}",
    ]
    programs = [Program(f"{name}-controller-manager", manager, environment=_GO)]
    if runs_jobs and (name != MANAGER or has_nodes):
        scheduler = [str(sandbox.programs / "kube-scheduler"), *shared]
        programs.append(Program(f"{name}-scheduler", scheduler, environment=_GO))
    return programs
