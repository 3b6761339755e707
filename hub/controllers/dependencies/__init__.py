"""Keeping jobs out of their queues until those that they depend on have ended."""
