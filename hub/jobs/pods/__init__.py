"""What a job's pod templates request, accept and refer to."""
