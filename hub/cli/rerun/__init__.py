"""`hub rerun`."""
