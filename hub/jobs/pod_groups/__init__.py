"""Pods that are queued one by one, or as a group."""
