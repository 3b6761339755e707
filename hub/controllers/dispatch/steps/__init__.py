"""The calls by which the reconciler of one worker starts, changes and ends an attempt there."""
