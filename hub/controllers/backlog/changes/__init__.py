"""The parts of carrying out a change that a user asks of their jobs."""
