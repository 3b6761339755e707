"""The commands that are about one job."""
