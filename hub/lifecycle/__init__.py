"""The states of a workload, an attempt and a connection, and the moves between them. Pure."""
