"""A local fleet of real API servers and a real Postgres, for the demo, tests and benchmarks."""
