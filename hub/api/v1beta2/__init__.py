"""The stored version of every kueue.x-k8s.io kind. Docstrings are what `kubectl explain` shows."""
