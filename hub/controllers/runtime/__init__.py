"""What every controller runs on. Nothing here knows of workloads."""
