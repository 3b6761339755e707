"""The admission and conversion webhooks."""
