"""Adding a worker to the fleet, checking it and removing it, with the rights of whoever runs the command."""
