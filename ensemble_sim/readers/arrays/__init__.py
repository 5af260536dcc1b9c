"""Arrays: from Python, in NumPy and MATLAB files, and in rasters."""
