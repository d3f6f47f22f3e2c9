"""Layers that algorithms build their networks from."""
