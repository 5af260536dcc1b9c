"""Readings and positions in tables."""
