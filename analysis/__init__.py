"""Benchmarks, reproductions of the source papers and worked studies."""
