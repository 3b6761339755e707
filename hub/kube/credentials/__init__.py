"""From a kubeconfig or a ClusterProfile to a client, and keeping its credential fresh."""
