"""Synthetic fields, file readers and node placement."""
