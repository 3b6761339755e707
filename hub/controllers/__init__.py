"""The loops. Data flows one way through them: observe, decide, commit, act."""
