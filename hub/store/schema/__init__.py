"""The private tables."""
