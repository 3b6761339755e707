"""The backlog: jobs that were submitted to Postgres alone."""
