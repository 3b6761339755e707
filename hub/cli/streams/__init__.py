"""`hub exec`, `hub cp` and `hub port-forward`."""
