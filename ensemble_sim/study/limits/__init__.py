"""Errors that no scheme can go below, to draw beside those that schemes reach."""
