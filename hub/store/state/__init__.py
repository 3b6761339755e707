"""What the leader commits, and loads again at the start of a term."""
