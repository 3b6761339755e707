"""Nodes that execute nothing, and report each pod as following its script."""
