"""Choosing the victims that make way for one waiting workload."""
