"""Compiled kernels that serve more than one part of the package, and the tools to write them."""
