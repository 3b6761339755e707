"""Alembic's entry point. `hub serve` supplies the connection and owns the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="hub")
context.run_migrations()
