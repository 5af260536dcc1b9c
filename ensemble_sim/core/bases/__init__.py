"""Orthonormal bases on lines, grids and scattered nodes."""
