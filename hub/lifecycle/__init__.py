"""The states of a workload, an attempt, a connection, an offer and the backlog, and the moves between them. Pure."""
