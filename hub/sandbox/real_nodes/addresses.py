"""The addresses inside a cluster's namespaces. Every cluster has the same ones, and the host has none of them."""

MAX_NODES = 8
SERVICES = "10.96.0.0/16"
KUBERNETES_SERVICE = "10.96.0.1"
PODS = "10.244.0.0/16"
GATEWAY = "10.200.0.1"
"""Stands for the host's loopback, on the ports of the API servers, the links and Postgres."""
DNS = "10.200.0.2"
MIRROR = (GATEWAY, 5000)
DOMAIN = "cluster.local"


def of_node(number: int) -> str:
    return f"10.200.1.{number}"


def pods_of_node(number: int) -> str:
    return f"10.244.{number}.0/24"


NODES = tuple(map(of_node, range(1, MAX_NODES + 1)))
SERVER_NAMES = (GATEWAY, KUBERNETES_SERVICE, "kubernetes.default.svc", f"kubernetes.default.svc.{DOMAIN}", *NODES)
"""By which an API server or a kubelet is called."""
