"""The CRDs: the kinds that the hub serves, their schemas, and conversion between their versions."""
