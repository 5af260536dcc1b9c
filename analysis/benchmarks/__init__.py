"""Each module has `measure(data)`, which yields findings. See docs/benchmarks.md."""
