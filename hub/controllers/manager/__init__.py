"""Writing what the hub has committed to the objects on the manager."""
