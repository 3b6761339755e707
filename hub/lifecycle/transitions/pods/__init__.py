"""What an attempt's pods mean for its workload, as they start, run and stop."""
