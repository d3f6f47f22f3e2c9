"""Advantage actor-critic, asynchronous or not."""
