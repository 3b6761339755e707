"""Measurements. Tests never assert on speed or memory."""
