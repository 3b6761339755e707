# The hub's configuration for the examples here. A list of frameworks replaces the default one.
integrations:
  frameworks: [batch/job, pod, deployment, statefulset]
