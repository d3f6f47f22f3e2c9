"""Normalised advantage functions."""
