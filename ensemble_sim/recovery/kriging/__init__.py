"""Kriging: interpolating point samples under a covariance that is fitted to them."""
