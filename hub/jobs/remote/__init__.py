"""The copy of a job that a worker gets."""
