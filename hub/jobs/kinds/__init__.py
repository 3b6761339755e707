"""One description for each kind of job."""
