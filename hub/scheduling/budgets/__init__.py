"""What queues spend, at which prices, and what their budgets make of that."""
