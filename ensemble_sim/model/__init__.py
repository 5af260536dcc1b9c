"""The types and protocols that the other parts share."""
