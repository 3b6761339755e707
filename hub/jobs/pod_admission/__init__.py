"""What the webhooks change and refuse in queued Pods, and in the objects whose Pods are queued."""
