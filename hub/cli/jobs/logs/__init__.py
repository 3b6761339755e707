"""`hub logs`."""
