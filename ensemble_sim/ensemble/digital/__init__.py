"""Digital rounds: quantized readings travel in packets, one sender at a time."""
