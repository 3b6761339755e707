"""`hub simulate`: the scheduler alone, under a described load."""
