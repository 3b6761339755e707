"""The reports on the fleet as a whole, and on the queues of a team."""
