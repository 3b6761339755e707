"""The reports behind `hub jobs` and `hub wait`."""
