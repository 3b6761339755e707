"""When waiting workloads are likely to start."""
