"""The parts of the decoders that need neither tuning nor training data: `amp` and `auto`."""
