"""The made-up teams and jobs of `--load`."""
