"""`hub migrate`: what carries over from a Kueue manager. Nothing here writes to a cluster."""
