"""From a workload's record to what its object on the manager says."""
