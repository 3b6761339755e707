"""The scheduler's indexes of pending and admitted workloads."""
