"""The kinds whose v1beta1 differs from their v1beta2. The others serve one model under both names."""
