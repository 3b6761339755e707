"""Turning the backlog into jobs on the manager, and taking those away again once they have finished."""
