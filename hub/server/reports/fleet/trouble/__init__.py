"""The entries of `status` that deserve someone's attention."""
