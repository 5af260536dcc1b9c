"""Fields that are computed: test signals, random families, terrain and functions."""
