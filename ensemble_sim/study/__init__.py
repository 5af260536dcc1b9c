"""Trials, sweeps, searches, the store and results."""
