"""Over-the-air rounds: the nodes send at once, and the channel adds up their signals."""
