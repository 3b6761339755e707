"""Connecting to workers, watching them, and timing those that are lost."""
