"""The local server behind `hub ui`. The page itself is in `cli/web/`."""
