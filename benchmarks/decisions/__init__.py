"""Benchmarks of the pure code, without a cluster or a database."""
