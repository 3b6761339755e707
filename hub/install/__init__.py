"""The objects that the hub needs on the manager and on workers."""
