"""What waits in the queues, now and over time."""
