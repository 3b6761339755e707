"""The Kubernetes API that the hub serves, as typed and pure code. The CRDs are generated from it."""
