"""Losses and targets as pure tensor functions."""
