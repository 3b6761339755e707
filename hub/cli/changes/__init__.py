"""`hub cancel`, `hold`, `release`, `prioritize` and `limit`."""
