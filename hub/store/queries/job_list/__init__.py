"""Lists of jobs, whether they are in the backlog, on the manager or in the history."""
