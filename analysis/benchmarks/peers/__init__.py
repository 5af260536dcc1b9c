"""Other people's solvers, each tuned on the truth, for the decoders' benchmarks."""
