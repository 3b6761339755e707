"""The speed of reports over a long history."""
