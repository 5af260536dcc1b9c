"""Models of the field that are fitted to training snapshots."""
