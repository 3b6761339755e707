"""The records that Postgres holds."""
