"""What each kind of job means: its pods, its outcome, its copy on a worker. Pure."""
