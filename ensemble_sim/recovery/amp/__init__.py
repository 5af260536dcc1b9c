"""Approximate message passing, which decodes sums with neither tuning nor training data."""
