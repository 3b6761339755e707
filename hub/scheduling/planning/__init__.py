"""Planning in time: reserved starts, Reservations and maintenance windows, and who may use what until they begin."""
