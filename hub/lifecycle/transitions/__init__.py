"""From a workload's record, and what is observed of it, to its next record."""
