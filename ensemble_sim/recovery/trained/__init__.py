"""Decoders that learn the field from training snapshots."""
