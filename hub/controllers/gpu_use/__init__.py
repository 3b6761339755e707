"""Sampling the GPU use of jobs from their workers' Prometheus servers."""
