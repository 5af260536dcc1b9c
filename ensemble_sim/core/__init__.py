"""The numerical core: projection operators, orthonormal bases, and the kernels behind them.

Nothing here depends on the simulator, so it can be used and tested by itself.
"""
