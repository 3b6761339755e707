"""What the scheduler's state says to people: reasons, status and gauges."""
