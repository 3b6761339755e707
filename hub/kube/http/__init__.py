"""Connections to an API server, and reading its answers."""
