"""Notifications by webhook: who has chosen what, adding them to the outbox, and sending them."""
