"""The commands that are about workers, offers and queues."""
