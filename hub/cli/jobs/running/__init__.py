"""`hub run` and `hub wait`."""
