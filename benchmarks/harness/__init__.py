"""What the benchmarks on a sandbox share."""
