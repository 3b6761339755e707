"""What the webhooks change in a job, refuse, and warn of."""
