"""Distributional deterministic policy gradient."""
