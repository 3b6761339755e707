"""The process behind `hub serve`: what every replica answers over HTTPS and HTTP."""
