"""The channel, its impairments, transmit power, energy and topology."""
