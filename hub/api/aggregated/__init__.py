"""The names of the hub's aggregated APIs."""
