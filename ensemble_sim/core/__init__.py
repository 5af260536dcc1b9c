"""Compiled kernels, and the operators and bases over them. Nothing here knows the simulator."""
