"""Calls about one job: its ancestors, its schema, its pods and their logs."""
