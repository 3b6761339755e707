"""Queues, flavors and checks, resolved into the values that the scheduler reads."""
