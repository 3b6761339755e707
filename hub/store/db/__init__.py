"""The connection pool, and ways of writing rows."""
