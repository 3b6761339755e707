"""The states of a worker's connection, and of its outage."""
