"""Tests that enter running pods. They share one hub and one web server."""
