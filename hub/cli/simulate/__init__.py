"""`hub simulate`: its options, its inputs and what it writes."""
