"""`hub jobs`."""
