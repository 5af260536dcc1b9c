"""Learned projections, sensor placement and priors fitted to training snapshots."""
