"""The lease, and what passes between leaders and other replicas."""
