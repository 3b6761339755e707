"""What was used, spent and wasted."""
