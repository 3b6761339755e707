"""The loop that decides and commits, and the snapshots that it decides on."""
