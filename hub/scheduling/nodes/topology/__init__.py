"""Placing pods in the domains of a Topology."""
