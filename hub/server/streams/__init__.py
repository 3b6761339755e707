"""Exec, attach and port-forward: passing a stream on to a pod, and recording who asked."""
