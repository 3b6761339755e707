"""Which waiting workloads run next, on which flavors and which worker. Pure."""
