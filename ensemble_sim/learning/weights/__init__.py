"""Projections and sensor placements that are learned from training snapshots."""
