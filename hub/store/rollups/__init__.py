"""The tables that only reports read, and their upkeep."""
