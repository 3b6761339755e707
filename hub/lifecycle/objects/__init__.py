"""Workloads and pods on a cluster, parsed into typed values."""
