"""Fitting pods on a plain worker's nodes."""
