"""The user's end of the protocols of exec and port-forward."""
