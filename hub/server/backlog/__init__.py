"""The aggregated API that takes submissions into the backlog, and changes to them."""
