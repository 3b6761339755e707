"""The configuration files of the programs in a cluster's namespaces."""

import json
from dataclasses import dataclass
from pathlib import Path

from hub.api.model import Json
from hub.sandbox.real_nodes import addresses
from hub.sandbox.real_nodes.images import PAUSE


@dataclass(frozen=True)
class RealNode:
    name: str
    number: int
    files: Path
    """Its cluster's credentials and settings, which the host sees too."""
    socket: Path

    @property
    def state(self) -> Path:
        """Exists only inside."""
        return Path("/var/lib/nodes", self.name)

    @property
    def networks(self) -> Path:
        return self.files / f"{self.name}-cni"


def containerd(node: RealNode, cni_plugins: Path) -> str:
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    mirror = ":".join(map(str, addresses.MIRROR))
    return f"""\
version = 2
root = "{node.state}/containerd"
state = "/run/{node.name}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{node.socket}"

[{cri}]
sandbox_image = "{PAUSE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = {json.dumps(str(cni_plugins))}
cni.conf_dir = "{node.networks}"
registry.mirrors."*".endpoint = ["http://{mirror}/{node.name}"]

[{cri}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
# A user may have only 200 keys.
options.NoNewKeyring = true
"""


def network(node: RealNode) -> Json:
    """Routed and not bridged, so that Services work without the kernel's br_netfilter."""
    ipam = {"type": "host-local", "subnet": addresses.pods_of_node(node.number), "routes": [{"dst": "0.0.0.0/0"}]}
    return {"cniVersion": "1.0.0", "name": node.name, "plugins": [{"type": "ptp", "ipam": ipam}]}


def kubelet(node: RealNode) -> Json:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": addresses.of_node(node.number),
        "healthzPort": 0,
        "tlsCertFile": str(node.files / "server.crt"),
        "tlsPrivateKeyFile": str(node.files / "server.key"),
        "authentication": {"x509": {"clientCAFile": str(node.files / "ca.crt")}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{node.socket}",
        "podLogsDir": str(node.state / "logs"),
        "volumePluginDir": str(node.state / "volume-plugins"),
        "clusterDNS": [addresses.DNS],
        "clusterDomain": addresses.DOMAIN,
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        # The cgroups and sysctls are the host's, so no limit is enforced.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        # A full host is no reason to evict pods, or to delete images that cannot be pulled again.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }


def kube_proxy(kubeconfig: Path) -> Json:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig)},
        "mode": "nftables",
        "clusterCIDR": addresses.PODS,
        # Zero leaves these as the host has them.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    }


def coredns(kubeconfig: Path, cluster: str) -> str:
    """It knows only the cluster's own names, and asks nobody else."""
    return f"""\
. {{
    bind {addresses.DNS}
    errors
    kubernetes {addresses.DOMAIN} in-addr.arpa ip6.arpa {{
        kubeconfig {kubeconfig} {cluster}
    }}
}}
"""


def egress_selector(tunnel: Path) -> Json:
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(tunnel)}}}
    return {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
