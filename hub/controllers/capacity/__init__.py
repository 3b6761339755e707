"""How much of each worker the hub may use: offers, cordons, and quota that follows the fleet."""
