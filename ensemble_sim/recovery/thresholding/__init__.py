"""Haupt and Nowak's decoders, which keep the large coefficients of a field in a basis."""
