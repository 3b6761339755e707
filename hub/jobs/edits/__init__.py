"""What becomes of an edit to a job that has started."""
