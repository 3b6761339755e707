"""From a job that a cluster has had to a manifest for a new one."""
