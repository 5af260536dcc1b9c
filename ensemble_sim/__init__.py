"""Simulate wireless sensor ensembles."""
