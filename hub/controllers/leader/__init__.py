"""Becoming the leader, wiring a term, and answering orders."""
