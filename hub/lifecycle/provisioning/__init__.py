"""Provisioning checks, which ask an autoscaler for nodes."""
