"""Queue batch jobs on one Kubernetes cluster and run them on many. Every module is private."""
