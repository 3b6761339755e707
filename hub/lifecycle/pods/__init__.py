"""The pods that really appear for an attempt, and what follows from them."""
