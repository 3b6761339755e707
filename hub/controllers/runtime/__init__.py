"""What controllers are made of: their context, topics, work queues and periodic work."""
