"""`hub submit` and `hub backlog`."""
