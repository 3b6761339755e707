"""`hub cluster`."""
