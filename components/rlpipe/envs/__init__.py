"""Environments: their settings, construction and stepping."""
