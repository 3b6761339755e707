"""Choosing among workers."""
