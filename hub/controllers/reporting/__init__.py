"""Metrics, and the tables that only reports read."""
