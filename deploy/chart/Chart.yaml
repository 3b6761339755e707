apiVersion: v2
name: federation-hub
description: Queue batch jobs on one Kubernetes cluster and run them on many, with the history in Postgres
type: application
version: 0.1.0
appVersion: 0.1.0
# Older ones lack a Job's managedBy.
kubeVersion: ">=1.32.0-0"
