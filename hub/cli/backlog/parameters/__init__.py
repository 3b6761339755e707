"""The file of `hub submit --params`, and the manifests that are made from its rows."""
