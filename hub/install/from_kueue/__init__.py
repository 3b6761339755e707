"""`hub migrate`: what carries over from a Kueue manager, and the way back."""
