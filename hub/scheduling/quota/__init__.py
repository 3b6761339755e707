"""Flavors, borrowing within cohorts, and the choice of preemption victims."""
