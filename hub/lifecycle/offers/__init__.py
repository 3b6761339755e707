"""Capacity offers, and the limits that they set on a worker."""
