"""The outbox of notifications, and what the leader remembers of receivers, waits and submissions."""
