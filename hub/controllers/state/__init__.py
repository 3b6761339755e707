"""What the leader keeps in memory. All of it caches Postgres or the manager."""
