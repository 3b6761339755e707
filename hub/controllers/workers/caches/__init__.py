"""What a session watches on its worker: jobs, pods, nodes and devices."""
