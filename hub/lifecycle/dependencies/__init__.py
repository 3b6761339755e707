"""Whether the jobs and submissions that a job waits for have ended as it needs."""
