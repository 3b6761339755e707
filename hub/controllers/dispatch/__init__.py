"""Creating, releasing and deleting jobs on the workers."""
