"""`hub usage` and `hub waste`."""
