"""Real kubelets and containerd, in Linux namespaces that each cluster has to itself.

The control planes stay on the host's loopback. The namespaces have no interface to the host, only the relays.
"""
